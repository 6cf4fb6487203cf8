<?php
// SPDX-License-Identifier: GPL-2.0 OR MIT
// Like calls.php, for what PHP does with its frames out of order: it switches fibers, throws into
// generators, and frees code that has a frame.

require __DIR__ . '/notes.php';

$noting = true;

function leaf()
{
    if ($GLOBALS['noting']) {
        file_exists(note('leaf'));
    }
}

function in_fiber()
{
    while (true) {
        leaf();
        if ($GLOBALS['noting']) {
            // No code can note its stack within this call, so it is written down as it will be.
            echo str_replace("\tfile_exists\t", "\tFiber::suspend\t", captured_note('suspend'));
        }
        Fiber::suspend();
    }
}

function captured_note($key)
{
    ob_start();
    note($key);
    return preg_replace("/\tcaptured_note\t[^\t]*\t\d+/", '', ob_get_clean());
}

function catches()
{
    while (true) {
        try {
            yield from [1, 2];
        } catch (Exception) {
        }
        leaf();
    }
}

function one_round($fiber, $generator, $error)
{
    $fiber?->resume();
    $generator->next();
    $generator->next();
    $generator->throw($error);
    eval('leaf();');
}

function main($rounds)
{
    $fiber = class_exists('Fiber') ? new Fiber('in_fiber') : null;
    $fiber?->start();
    $arguments = [$fiber, catches(), new Exception()];
    one_round(...$arguments);
    $GLOBALS['noting'] = false;
    one_round(...$arguments);
    file_exists(note('main'));
    echo "ready\n";
    file_exists('/step');
    for ($round = 0; $round < $rounds; $round++) {
        one_round(...$arguments);
    }
    file_exists('/');
}

main((int) ($argv[1] ?? 1));

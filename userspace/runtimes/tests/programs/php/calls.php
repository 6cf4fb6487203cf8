<?php
// SPDX-License-Identifier: GPL-2.0 OR MIT
// Notes every stack that it can have, and then makes calls of each kind: for the number of rounds
// in its argument, or else for one round in which it is stepped.

require __DIR__ . '/notes.php';

$noting = true;

function leaf($value)
{
    if ($GLOBALS['noting']) {
        file_exists(note('leaf'));
    }
    return $value;
}

function other_leaf($value)
{
    if ($GLOBALS['noting']) {
        file_exists(note('other'));
    }
    return $value;
}

function left($value)
{
    return leaf($value);
}

function right($value)
{
    return other_leaf($value);
}

function closure($value)
{
    $inner = fn() => leaf($value);
    return $inner();
}

class Box
{
    function __construct(private $value)
    {
        other_leaf($value);
    }

    function __get($name)
    {
        return left($this->value);
    }

    function __call($name, $arguments)
    {
        return right($this->value);
    }

    function __destruct()
    {
        leaf(0);
    }
}

class Failure extends Exception
{
    function __construct()
    {
        leaf(0);
    }
}

function produce()
{
    $freed_on_return = new Box(0);
    yield leaf(1);
    yield other_leaf(2);
}

function delegate()
{
    yield from produce();
    leaf(3);
}

function fail()
{
    throw new Failure();
}

function compare($one, $other)
{
    return left($one) <=> right($other);
}

function through_c()
{
    $values = array_map('left', [2, 1]);
    usort($values, 'compare');
    return $values[0];
}

// The VM saves its opline for none of these lines.
function straight($value)
{
    $sum = leaf($value); // straight
    $sum = $sum + $value; // straight
    $sum = $sum * $value; // straight
    $sum = $sum - $value; // straight
    return $sum; // straight
}

function one_round()
{
    $total = left(right(1)) + closure(3) + through_c() + straight(4);
    foreach (produce() as $value) {
        $total += $value;
    }
    foreach (delegate() as $value) {
        $box = new Box($value);
        $total += $box->content + $box->missing();
    }
    try {
        fail();
    } catch (Failure) {
        $total += 1;
    }
    return $total;
}

function main($rounds)
{
    one_round();
    $GLOBALS['noting'] = false;
    for ($round = 0; $round < 300; $round++) {
        one_round();
    }
    // Stepping begins and ends in this function, so its stack is a possible one too.
    file_exists(note('main'));
    echo "ready\n";
    file_exists('/step');
    for ($round = 0; $round < $rounds; $round++) {
        one_round();
    }
    file_exists('/');
}

main((int) ($argv[1] ?? 1));

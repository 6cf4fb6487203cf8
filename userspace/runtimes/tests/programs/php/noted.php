<?php
// SPDX-License-Identifier: GPL-2.0 OR MIT
// Notes its stack in each kind of frame.

require __DIR__ . '/notes.php';

function recurse($depth)
{
    if ($depth == 0) {
        return file_exists(note('deep'));
    }
    if ($depth % 2) {
        return recurse($depth - 1);
    }
    return recurse($depth - 1) || false;
}

function compare($left, $right)
{
    return (int) file_exists(note('callback'));
}

function through_c($depth)
{
    $pair = [1, 2];
    return $depth ? array_map('through_c', [$depth - 1]) : usort($pair, 'compare');
}

trait Greets
{
    function greet()
    {
        file_exists(note('trait'));
    }
}

class Base implements IteratorAggregate
{
    use Greets;

    function __construct()
    {
        file_exists(note('constructor'));
    }

    static function make()
    {
        return new static();
    }

    function __get($name)
    {
        return file_exists(note('getter'));
    }

    function __call($name, $arguments)
    {
        return (fn() => file_exists(note('missing')))();
    }

    function __toString(): string
    {
        return (string) file_exists(note('string'));
    }

    function getIterator(): Iterator
    {
        yield file_exists(note('iterator'));
    }
}

class Derived extends Base
{
    function __destruct()
    {
        file_exists(note('destructor'));
    }
}

function objects()
{
    $object = Derived::make();
    $object->greet();
    $object->absent($object->property);
    array_map([$object, 'absent'], [1]);
    $joined = implode(',', [$object, $object]);
    (new class {
        function run()
        {
            file_exists(note('anonymous'));
        }
    })->run();
    (function () {
        file_exists(note('invoked'));
    })->__invoke();
    return $joined;
}

function fails()
{
    try {
        throw new Exception();
    } catch (Exception $error) {
        file_exists(note('catch'));
        throw $error;
    } finally {
        file_exists(note('finally'));
    }
}

function unwinds()
{
    foreach ([new Derived()] as $index => $_) {
        unset($_);
        fails();
    }
}

function inner_generator()
{
    try {
        while (true) {
            yield file_exists(note('generator'));
        }
    } catch (Exception) {
        file_exists(note('thrown'));
    }
}

function delegate($source)
{
    yield from $source;
    yield;
}

function holds_an_object()
{
    $object = new Derived();
    yield;
}

function generators()
{
    iterator_to_array(holds_an_object());
    $shared = delegate(inner_generator());
    $both = [delegate(delegate($shared)), delegate($shared)];
    foreach ([0, 1, 0, 1] as $index) {
        $both[$index]->next();
    }
    $both[0]->throw(new Exception());
    iterator_to_array(delegate(new Base()));
    iterator_to_array(delegate(new IteratorIterator(new Base())));
    for ($long = inner_generator(), $depth = 0; $depth < 300; $depth++) {
        $long = delegate($long);
    }
    $long->current();
}

function in_fiber($nested)
{
    file_exists(note('started'));
    Fiber::suspend();
    array_map(fn() => file_exists(note('resumed')), [1]);
    if ($nested) {
        fibers(false);
    }
}

function fibers($nested)
{
    $fiber = new Fiber('in_fiber');
    $fiber->start($nested);
    file_exists(note('beside-fiber'));
    $fiber->resume();
}

// The next code gets the very addresses of this one.
function make_and_free($key, $file, $blank_lines)
{
    $path = sys_get_temp_dir() . '/' . getmypid() . $file;
    $call = "file_exists(note('$key'));";
    $source = str_repeat("\n", $blank_lines) . "$call (function () { $call })();";
    file_put_contents($path, "<?php $source");
    $blank_lines % 2 ? include $path : require $path;
    unlink($path);
    eval($source);
}

function forks()
{
    $child = pcntl_fork();
    $key = $child ? 'parent' : 'child';
    eval("function in_$key() { file_exists(note('$key')); } in_$key();");
    $child ? pcntl_waitpid($child, $status) : exit(0);
}

function at_exit()
{
    file_exists(note('exit'));
}

recurse(900);
through_c(0);
through_c(50);
// A JIT compiles what is repeated.
for ($round = 0; $round < 10; $round++) {
    objects();
    recurse(3);
}
array_map('objects', [1]);
try {
    unwinds();
} catch (Exception) {
}
generators();
if (class_exists('Fiber')) {
    fibers(true);
}
for ($number = 10; $number < 30; $number++) {
    make_and_free('moved', "made$number.php", 0);
    make_and_free('shifted', "shifted$number.php", $number);
}
// PHP's own hash is the same for the first two.
foreach (['Ez', 'FY', 'café', 'функция', '函数'] as $name) {
    eval("namespace Space; function $name() { \\file_exists(\\note('text')); } $name();");
    make_and_free('text', "$name.php", 1000);
}
set_error_handler(fn() => file_exists(note('handler')) || true);
$sum = $undefined + 1;
if (function_exists('pcntl_fork')) {
    forks();
}
register_shutdown_function('array_map', 'at_exit', [1]);

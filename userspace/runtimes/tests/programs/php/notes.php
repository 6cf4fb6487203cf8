<?php
// SPDX-License-Identifier: GPL-2.0 OR MIT
// Notes a stack in the form that notes.rs describes.

// Prints the stack that `file_exists` will have, and returns the path that the caller must pass to it.
function note(string $key): string
{
    static $counts = [];
    $count = $counts[$key] = ($counts[$key] ?? 0) + 1;
    if ($count > 1) {
        $key .= "-$count";
    }
    // An entry has a callee's name, and the place of the call, which an internal caller lacks.
    $trace = debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS);
    $fields = [$key, 'file_exists', '', 0];
    foreach ($trace as $depth => $call) {
        $caller = $trace[$depth + 1] ?? ['function' => '{main}'];
        $class = isset($caller['class']) ? explode("\0", $caller['class'])[0] . '::' : '';
        $name = $class . explode("\0", $caller['function'])[0];
        // This internal method alone is given its caller's place.
        $call = $name == 'Closure::__invoke' ? [] : $call;
        // What PHP calls after the script has ended has no caller at all.
        if (isset($call['file']) || isset($trace[$depth + 1])) {
            array_push($fields, $name, $call['file'] ?? '', $call['line'] ?? 0);
        }
    }
    echo implode("\t", $fields) . "\n";
    return "/noted/$key";
}

// SPDX-License-Identifier: GPL-2.0 OR MIT
// Notes a stack in the form that notes.rs describes.
'use strict';
const { writeSync } = require('fs');
const { isMainThread } = require('worker_threads');

// This has no JavaScript between it and `access`.
exports.exists = process.binding('fs').existsSync;

require('v8').setFlagsFromString('--allow-natives-syntax');
// A function that is inlined would have its callers deoptimised before they are noted.
exports.neverOptimise = new Function('f', '%NeverOptimizeFunction(f)');

// V8 lists builtins that it has inlined, and leaves out some that it has not.
if (isMainThread) writeSync(1, 'without built-in functions\n');

const counts = new Map();

// Prints the stack of its caller, and returns the path which that must pass to `exists`.
exports.note = function note(key) {
  const count = (counts.get(key) ?? 0) + 1;
  counts.set(key, count);
  const fields = [count > 1 ? `${key}-${count}` : key];
  const holder = {};
  Error.stackTraceLimit = Infinity;
  Error.prepareStackTrace = (_, sites) => sites;
  Error.captureStackTrace(holder, note);
  for (const site of holder.stack) {
    if (site.isAsync() || site.getLineNumber() === null) continue;
    const isBodyOfEval = site.isEval() && site.getFunctionName() === 'eval';
    // A computed name is only a property of the closure.
    const name = isBodyOfEval || site.getFunctionName()?.startsWith('[') ? null : site.getFunctionName();
    fields.push(name || '<anonymous>', site.getScriptNameOrSourceURL() || '<anonymous>', site.getLineNumber());
  }
  Error.prepareStackTrace = undefined;
  writeSync(1, `${fields.join('\t')}\n`);
  return `/noted/${fields[0]}`;
};

// SPDX-License-Identifier: GPL-2.0 OR MIT
// Notes a stack with each kind of frame. Its argument is the add-on.
'use strict';
const vm = require('vm');
const { Worker, isMainThread } = require('worker_threads');
const { exists, neverOptimise, note } = require('./notes.js');

let noting = true;
let whileNoting = () => {};

function probe(key) {
  if (noting) {
    whileNoting();
    exists(note(key));
  }
  return 1;
}
neverOptimise(probe);

// Runs `work` before it is compiled, and then at each tier that it reaches.
function atEachTier(work) {
  for (const rounds of [0, 30, 2000, 30000]) {
    noting = false;
    for (let round = 0; round < rounds; round++) work();
    noting = true;
    work();
  }
}
neverOptimise(atEachTier);

function inner(value) {
  return probe('inlined') +
    value;
}

function middle(value) {
  const first = inner(value);
  return first + inner(value + 1);
}

function outer() {
  return middle(1) + 1;
}

function recurse(depth, key) {
  return depth === 0 ? probe(key) : recurse(depth - 1, key) + 1;
}

class Box {
  field = probe('field');
  constructor() {
    probe('constructor');
  }
  get content() {
    return probe('getter');
  }
  static größe_大() {
    return probe('not-ascii');
  }
}

class Crate extends Box {}

function initialisers() {
  new (class StaticFirst {
    static shared = probe('static-first');
    own = probe('field-second');
  })();
  new (class FieldFirst {
    own = probe('field-first');
    static { probe('static-second'); }
  })();
}

const registry = { handlers: {} };
registry.handlers.withoutNameOfItsOwn = function () {
  return probe('inferred');
};

function* produce() {
  yield probe('generator');
  yield probe('generator');
}

function kinds() {
  const box = new Crate();
  let total = box.content + Box.größe_大() + registry.handlers.withoutNameOfItsOwn();
  for (const value of produce()) total += value;
  total += new Proxy({}, { get: () => probe('proxy') }).missing;
  total += recurse.bind(null, 2)('bound');
  try {
    throw total;
  } catch {
    return probe('caught');
  }
}

function throughBuiltins() {
  [2, 1].sort(function compare() { return probe('sort'); });
  JSON.parse('1', function revive() { return probe('reviver'); });
  'a'.replace(/a/, () => probe('replace'));
}

// Its loop is compiled while it runs.
function looping() {
  for (let round = 0; round <= 300000; round++) {
    noting = round === 300000;
    middle(round);
  }
}

// The callers of `probe` become invalid while it runs.
const settings = { step: 1 };
function trusting() {
  const before = settings.step;
  return probe('invalid') +
    settings.step + before;
}
function trustingCaller() {
  return trusting() +
    middle(2);
}

function generated() {
  require('v8').setFlagsFromString('--expose-gc');
  const collect = vm.runInNewContext('gc');
  for (let count = 0; count < 40; count++) {
    const source = `${'\n'.repeat(count)}(function made${count}(probe) { probe('made'); })`;
    const made = vm.runInThisContext(source, { filename: `made-${count}.js` });
    made(probe);
    if (count % 8 === 0) collect();
    made(probe);
  }
  eval('\nprobe("eval")');
  eval('probe("eval")\n//# sourceURL=named-by-a-comment.js');
  const shifted = { filename: `${'folder/'.repeat(3)}${process.pid}.js`.slice(2), lineOffset: 40 };
  vm.runInThisContext('\r\n\r\u2028(probe) => probe("line-ends")', shifted)(probe);
  vm.runInThisContext(`${'// 大\r\n'.repeat(30000)}(probe) => probe("long")`, 'long.js')(probe);
  const variables = Array.from({ length: 100 }, (_, index) => `v${index}`);
  vm.runInThisContext(`(function many(probe) { let ${variables}; probe("many"); return () => [${variables}]; })`)(probe);
}

async function waiting() {
  await null;
  probe('async');
  await import('./module.mjs');
  // Each has its own scripts with the same numbers, and perhaps the last one's memory.
  for (const name of ['first', 'second', 'third']) {
    const source = `const { exists, note } = require(${JSON.stringify(`${__dirname}/notes.js`)});
      (function ${name}() { exists(note('worker-${name}')); })()`;
    await new Promise((resolve) => new Worker(source, { eval: true }).on('exit', resolve));
  }
  setTimeout(function later() { probe('timer'); });
}

if (isMainThread) {
  probe('top');
  recurse(900, 'deep');
  for (const work of [outer, kinds, () => recurse(3, 'recursion'), trustingCaller]) atEachTier(work);
  whileNoting = () => { settings.step = 0.5; };
  trustingCaller();
  throughBuiltins();
  initialisers();
  looping();
  generated();
  const callBack = require(process.argv[2]);
  (function caller() { callBack(function callee() { probe('addon'); }); })();
  waiting();
}

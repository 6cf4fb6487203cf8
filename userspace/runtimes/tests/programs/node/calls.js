// SPDX-License-Identifier: GPL-2.0 OR MIT
// Notes every stack that it can have, and then repeats calls of each kind.
'use strict';
const { writeSync } = require('fs');
const { exists, neverOptimise, note } = require('./notes.js');

let noting = true;

function probe() {
  if (noting) exists(note('call'));
  return 1;
}
neverOptimise(probe);

function leaf(value) {
  return probe() + value;
}

function left(value) {
  return leaf(value) + 1;
}

function right(value) {
  return leaf(value) * 2;
}

function spread(...values) {
  return left(...values);
}

class Box {
  constructor(value) {
    this.value = right(value);
  }
  get content() {
    return leaf(this.value);
  }
}

function* produce() {
  yield left(1);
  yield right(2);
}

function compare(one, other) {
  return leaf(one) - leaf(other);
}

function revive(_, value) {
  return left(value);
}

function throughBuiltins() {
  return [2, 1].map(left).sort(compare)[0] + JSON.parse('1', revive) + /b+/.exec('abb').index;
}

function apart(value) {
  return leaf(value) + Math.tan(value);
}
const bound = apart.bind(null, 1);

function one_round() {
  let total = left(right(1)) + spread(1, 2, 3) + throughBuiltins() + bound(2, 3);
  for (const value of produce()) total += new Box(value).content;
  return total;
}

function main(rounds) {
  one_round();
  noting = false;
  for (let round = 0; round < 20000; round++) one_round();
  writeSync(1, 'ready\n');
  exists('/step');
  for (let round = 0; round < rounds; round++) one_round();
  exists('/');
}
neverOptimise(main);

main(Number(process.argv[2] ?? 1));

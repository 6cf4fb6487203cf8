// SPDX-License-Identifier: GPL-2.0 OR MIT
// Ordinary work with the standard library, until it is killed.
'use strict';
const { createHash } = require('crypto');
const { writeSync } = require('fs');
const { inspect } = require('util');
const { deflateSync } = require('zlib');

class Row {
  constructor(name, tags) {
    this.name = name;
    this.tags = tags;
  }
  toJSON() {
    return { name: this.name, tags: [...this.tags] };
  }
}

function* rows(count) {
  for (let n = 0; n < count; n++) yield new Row(`<row ${(n * 7919) % 100}>`, new Set([n, n % 5]));
}

// What survives for a while has the collector move old objects too.
const recent = new Map();

function handle(query, number) {
  const request = new URLSearchParams(query);
  const all = JSON.parse(JSON.stringify(Array.from(rows(Number(request.get('count'))))));
  all.sort((one, other) => (one.name < other.name ? -1 : 1));
  recent.set(number % 500, all);
  const page = all.map((row) => `<p>${row.name.replace(/[<>]/g, (sign) => `&#${sign.charCodeAt(0)};`)}</p>`);
  return createHash('md5').update(deflateSync(page.join('') + inspect(all[0]))).digest('hex');
}

function serve() {
  writeSync(1, 'ready\n');
  for (let number = 0; ; number++) handle('count=200', number);
}

serve();

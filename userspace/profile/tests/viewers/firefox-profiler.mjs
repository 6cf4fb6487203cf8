// SPDX-License-Identifier: GPL-2.0 OR MIT

// Loads viewers.json with the Firefox Profiler's own code, and compares each thread's call tree
// and times with viewers.jsonl.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';

const cli = 'node_modules/.bin/profiler-cli';
const options = { env: { ...process.env, PROFILER_CLI_SESSION_DIR: 'sessions', PROFILER_CLI_NO_SYMBOLICATE: '1' } };
const ask = (...words) => JSON.parse(execFileSync(cli, [...words, '--json'], options));
const samples = readFileSync('viewers.jsonl', 'utf8').trim().split('\n').map((line) => JSON.parse(line));
const names = (frame) => [...(frame.inlined ?? []), frame].map((it) => it.function);

try {
  // On a busy machine, this gives up before its daemon is ready.
  const loading = spawnSync(cli, ['load', 'viewers.json'], options);
  for (let round = 0; spawnSync(cli, ['status'], options).status !== 0; round++) {
    assert.ok(round < 30, `${loading.stdout}${loading.stderr}`);
    await setTimeout(1000);
  }

  const { threads } = ask('thread', 'list');
  assert.deepEqual(new Set(threads.map((it) => it.tid)), new Set(samples.map((it) => it.tid)));
  assert.ok(threads.length > 1);
  for (const { threadHandle, tid, name } of threads) {
    const own = samples.filter((it) => it.tid === tid).sort((one, other) => one.time - other.time);
    assert.equal(name, own.at(-1).process);
    execFileSync(cli, ['thread', 'select', threadHandle], options);
    assert.equal(ask('thread', 'info').sampleCount, own.length);
    const { functions } = ask('thread', 'functions', '--limit', '0');
    for (const wanted of ['left', 'right', 'inlined_helper', 'spin']) {
      const expected = own.filter((it) => it.frames.flatMap(names).includes(wanted)).length;
      assert.equal(functions.find((it) => it.name === wanted)?.totalSamples ?? 0, expected, wanted);
    }
  }

  // `left` ends before `right` begins, so the time up to the start of the latter has only the former.
  const start = (name) => Math.min(...samples.filter((it) => it.frames.flatMap(names).includes(name)).map((it) => it.time));
  const seconds = (start('right') - Math.min(...samples.map((it) => it.time))) / 1e9;
  execFileSync(cli, ['thread', 'select', threads.map((it) => it.threadHandle).join(',')], options);
  assert.match(JSON.stringify(ask('thread', 'samples-top-down')), /"name":"inlined_helper"[^[]*"inlineStatus":"inlined"/);
  execFileSync(cli, ['zoom', 'push', `0,${seconds - 0.0001}`], options);
  const early = ask('thread', 'functions', '--limit', '0').functions.map((it) => it.name);
  assert.ok(early.includes('left') && !early.includes('right'), `${early}`);
} finally {
  spawnSync(cli, ['stop', '--all'], options);
}

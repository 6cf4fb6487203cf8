// SPDX-License-Identifier: GPL-2.0 OR MIT
import notes from './notes.js';

export function exported() {
  notes.exists(notes.note('module'));
}

exported();

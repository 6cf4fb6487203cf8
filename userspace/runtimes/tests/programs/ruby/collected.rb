# SPDX-License-Identifier: GPL-2.0 OR MIT
# Spends its time in making code, and in collecting and compacting that. It is run like calls.rb.

require_relative "notes"

# Each has a callee of its own, so that code with the name of what it has replaced is impossible.
SOURCES = Array.new(4) { |n| "def made#{n} = [1].each { callee#{n} }" }
NAMES = Array.new(4) { |n| :"made#{n}" }
4.times { |n| eval("def callee#{n} = Array.new(2000) { 'text' * 2 }") }

def one_round
  SOURCES.each_with_index do |source, n|
    eval(source)
    send(NAMES[n])
  end
  GC.start
  GC.compact
end

note_all_and_repeat(2)

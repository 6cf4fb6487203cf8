# SPDX-License-Identifier: GPL-2.0 OR MIT
# Notes every stack that it can have, and then makes calls of each kind: for the number of rounds in
# its argument, or else for one round in which it is stepped.

require_relative "notes"

def leaf(value) = value + 1
def other_leaf(value) = value - 1
def left(value) = leaf(value)
def right(value) = other_leaf(value)
def closure(value) = proc { leaf(value) }.call
def twice = yield(1) + yield(2)

class Box
  def initialize(value)
    @value = other_leaf(value)
  end

  def [](index) = leaf(index)
  define_method(:content) { left(@value) }
end

def fails
  throw :failed, leaf(0)
ensure
  right(1)
end

def rescues
  raise FAILURE
rescue KeyError
  left(1)
end

def through_c = [1, 2].map { |value| left(value) }.max_by { |value| right(value) }

def one_round
  box = Box.new(left(1) + right(2) + closure(3) + through_c + twice { |value| leaf(value) })
  box[0] + box.content + catch(:failed) { fails } + rescues + FIBER.resume
end

FAILURE = KeyError.new
FIBER = Fiber.new { Fiber.yield(left(1)) while true }

note_all_and_repeat

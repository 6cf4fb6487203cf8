# SPDX-License-Identifier: GPL-2.0 OR MIT
# Notes its stack in each kind of frame.

require "fiddle"
require_relative "notes"

def recurse(depth)
  return File.readable_real?(note("deep")) if depth == 0
  return recurse(depth - 1) if depth.odd?

  recurse(depth - 1)
end

def recurse_through_c(depth)
  return File.readable_real?(note("deep-through-c")) if depth == 0

  [depth].each_entry { recurse_through_c(depth - 1) }
end

module Outer
  def mixed_in = File.readable_real?(note("module"))
  def both = File.readable_real?(note("module-function"))
  module_function :both

  class Inner
    include Outer
    File.readable_real?(note("class"))

    class << self
      File.readable_real?(note("singleton-class"))
      def make = new { File.readable_real?(note("singleton")) }
    end

    def initialize
      yield
      1.times do
        [1].each { tap { File.readable_real?(note("blocks")) } }
      end
      both
    end

    def matches
      "text" =~ /x/
      [1].map { File.readable_real?(note("matched")) }
      "text".gsub(/x/) { File.readable_real?(note("substitution")) }
    end

    def evaluates
      eval("[1].each { File.readable_real?(note('eval')) }", binding, "evaluated.rb", 7)
      instance_eval { File.readable_real?(note("instance-eval")) }
    end

    def escapes = -> { File.readable_real?(note("lambda")) }
    def +(_other) = File.readable_real?(note("operator"))
    def <=>(_other) = File.readable_real?(note("comparison")) || 0
    def method_missing(*) = File.readable_real?(note("missing"))
    def respond_to_missing?(*) = false
    define_method(:defined) { File.readable_real?(note("define-method")) }
    alias other_name mixed_in
  end
end

def each_kind_of_method
  object = Outer::Inner.make
  %i[mixed_in matches evaluates defined other_name absent].each { |name| object.send(name) }
  object.escapes.call
  object + [object, object.dup].max
  Outer.both
  def object.own = File.readable_real?(note("own"))
  object.own
end

def named_late
  late = Class.new { def call = File.readable_real?(note("late")) }
  late.new.call
  Object.const_set(:Late, late)
  late.new.call
end

def raises
  raise ArgumentError
rescue ArgumentError
  File.readable_real?(note("rescue"))
  begin
    raise KeyError
  rescue KeyError
    [1].each { File.readable_real?(note("rescue-in-rescue")) }
  end
  raise
ensure
  File.readable_real?(note("ensure"))
end

def exceptions
  raises
rescue ArgumentError
  catch(:done) { loop { throw :done, File.readable_real?(note("throw")) } }
end

def fibers
  fiber = Fiber.new { loop { Fiber.yield File.readable_real?(note("fiber")) } }
  numbers = Enumerator.new { |out| loop { out << File.readable_real?(note("enumerator")) } }
  3.times { [fiber.resume, numbers.next, File.readable_real?(note("beside-fibers"))] }
  numbers.lazy.map { File.readable_real?(note("lazy")) }.first(2)
  [1].each_with_index.map { File.readable_real?(note("c-block")) }
end

# They take turns, as YJIT makes its code unexecutable while any thread compiles.
def threads
  started = Array.new(4) do |index|
    Thread.new do
      Thread.stop
      3.times { File.readable_real?(note("thread#{index}")) }
    end
  end
  Thread.pass until started.all?(&:stop?)
  File.readable_real?(note("beside-threads"))
  started.each { |thread| thread.wakeup.join }
end

class Comparison < Fiddle::Closure
  def call(_left, _right) = File.readable_real?(note("callback")) ? 1 : 0
end

def through_c
  pointer, size = Fiddle::TYPE_VOIDP, Fiddle::TYPE_SIZE_T
  qsort = Fiddle::Function.new(Fiddle::Handle::DEFAULT["qsort"], [pointer, size, size, pointer], Fiddle::TYPE_VOID)
  qsort.call("\0" * 8, 2, 4, Comparison.new(Fiddle::TYPE_INT, [pointer, pointer]))
end

# The next code may get the very addresses of this one.
def make_and_free(key, name, file, blank_lines)
  call = "#{"\n" * blank_lines}File.readable_real?(note(#{key.inspect}))"
  Class.new { class_eval("def #{name}\n#{call}\n[1].each { #{call} }\nend; new.#{name}", file, 1) }
  GC.start(full_mark: false)
end

# The index of lines changes its form with the length of the code.
def long_method
  lines = Array.new(400) { |n| n % 23 == 0 ? "File.readable_real?(note('long'))" : "x = #{n}.succ" }
  eval(lines.join("\n"), binding, "long.rb", 1)
  30.times { |count| eval("#{"@x = @y\n" * count}File.readable_real?(note('growing'))") }
end

def required
  require "#{__dir__}/required"
end

def compacts
  [1].each do
    GC.verify_compaction_references(toward: :empty)
    File.readable_real?(note("compacted"))
  end
  each_kind_of_method
end

def forks
  child = fork
  key = child ? "parent" : "child"
  make_and_free(key, "in_#{key[0, 5]}", key[0, 5], 0)
  child ? Process.wait(child) : exit!(0)
end

recurse(900)
recurse_through_c(40)
4.times { each_kind_of_method }
named_late
3.times { exceptions }
fibers
through_c
(10...20).each { |n| make_and_free("renamed", "made#{n}", "made.rb", 0) }
(10...20).each { |n| make_and_free("moved", "made", "made#{n}.rb", 0) }
(2...12).each { |n| make_and_free("shifted", "made", "made.rb", n) }
["café", "функция", "函数" * 200, "𠀀"].each { |text| make_and_free("text", text, "/#{text}.rb", 1000) }
long_method
required
compacts
forks
threads

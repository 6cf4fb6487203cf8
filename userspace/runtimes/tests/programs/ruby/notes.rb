# SPDX-License-Identifier: GPL-2.0 OR MIT
# Notes a stack in the form that notes.rs describes.

$stdout.sync = true
COUNTS = Hash.new(0)
# A backtrace that is taken before the call lacks the frame of the function that calls access.
ACCESS = RUBY_VERSION < "3.4" ? "readable_real?" : "File.readable_real?"

# Prints the caller's stack, and returns the path that it must pass to File.readable_real?.
def note(key)
  count = COUNTS[key] += 1
  key = "#{key}-#{count}" if count > 1
  stack = caller_locations(1)
  fields = stack.flat_map { |frame| [frame.label, frame.path.to_s, frame.lineno.to_s] }
  $stdout.write([key, ACCESS, fields[1], fields[2], *fields].map(&:b).join("\t") + "\n")
  "/noted/#{key}"
end

def rounds(count, path)
  File.readable_real?(path)
  while count > 0
    one_round
    count -= 1
  end
  File.readable_real?("/")
end

def c_label(event)
  owner, name = event.defined_class, event.method_id
  return name.to_s if RUBY_VERSION < "3.4"

  owner.singleton_class? ? "#{owner.attached_object}.#{name}" : "#{owner}##{name}"
end

# Notes the labels of each stack that one_round has. It then repeats that: as often as the program's
# argument says, or else once, to be stepped.
def note_all_and_repeat(warm_up = 100)
  count = Integer(ARGV.fetch(0, 1))
  # A child takes the notes, as code that has once been traced is no longer compiled.
  if fork
    Process.wait
    rounds(1, "/") while (warm_up -= 1) >= 0
    # A collection reads a clock, which would end the stepping.
    GC.start
    puts "ready"
    rounds(count, "/step")
    exit!(0)
  end
  seen = {}
  # When a C function returns, its frame has gone.
  hook = TracePoint.new(:call, :b_call, :line, :c_return) do |event|
    labels = caller_locations(1).map(&:label)
    labels.unshift(c_label(event)) if event.event == :c_return
    seen[labels] = true
  end
  hook.enable
  rounds(2, "/")
  hook.disable
  seen.each_key.with_index { |labels, key| puts [key, *labels.map { "#{_1}\t\t0" }].join("\t") }
  exit!(0)
end

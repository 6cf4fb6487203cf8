# SPDX-License-Identifier: GPL-2.0 OR MIT
# Ordinary work with the standard library, until it is killed.

require "erb"
require "json"
require "optparse"
require "pp"
require "yaml"

PAGE = ERB.new("<% rows.each do |row| %><p><%= ERB::Util.h(row.fetch('name')) %></p><% end %>")

def handle(request)
  options = {}
  OptionParser.new { |parser| parser.on("--count N", Integer) }.parse(request, into: options)
  rows = Array.new(options[:count]) { |n| { "name" => "<row #{n * 7919 % 100}>", "tags" => [n, nil] } }
  rows = JSON.parse(JSON.generate(YAML.safe_load(YAML.dump(rows)))).sort_by { |row| row["name"] }
  PAGE.result_with_hash(rows: rows).gsub(/\d+/) { |digits| digits.reverse } + rows.pretty_inspect
end

def serve
  puts "ready"
  $stdout.flush
  loop { handle(%w[--count 40]) }
end

serve

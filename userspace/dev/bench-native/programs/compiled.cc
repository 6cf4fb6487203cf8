// SPDX-License-Identifier: GPL-2.0 OR MIT

// Work for g++: parsing, templates and optimization.

#include <map>
#include <regex>
#include <string>

std::map<std::string, int> count_matches(const std::string &text, const std::string &pattern)
{
	std::map<std::string, int> counts;
	std::regex expression(pattern);
	for (std::sregex_iterator it(text.begin(), text.end(), expression), end; it != end; ++it)
		counts[it->str()]++;
	return counts;
}

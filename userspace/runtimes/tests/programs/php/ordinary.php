<?php
// SPDX-License-Identifier: GPL-2.0 OR MIT
// Ordinary work with the built-in functions, until it is killed.

final class Row implements JsonSerializable
{
    public function __construct(public string $name, public array $tags)
    {
    }

    public function jsonSerialize(): mixed
    {
        return ['name' => $this->name, 'tags' => $this->tags];
    }
}

function rows(int $count): Generator
{
    for ($n = 0; $n < $count; $n++) {
        yield new Row(sprintf('<row %d>', $n * 7919 % 100), range(0, $n % 5));
    }
}

function handle(string $query): string
{
    parse_str($query, $request);
    $rows = json_decode(json_encode(iterator_to_array(rows((int) $request['count']))), true);
    usort($rows, fn ($one, $other) => strnatcmp($one['name'], $other['name']));
    $page = implode(array_map(fn ($row) => '<p>' . htmlspecialchars($row['name']) . '</p>', $rows));
    return md5(serialize($rows)) . preg_replace_callback('/\d+/', fn ($digits) => strrev($digits[0]), $page);
}

function serve(): void
{
    echo "ready\n";
    while (true) {
        handle('count=40');
    }
}

serve();

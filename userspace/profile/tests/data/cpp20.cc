// SPDX-License-Identifier: GPL-2.0 OR MIT
// C++20 with names that demanglers stumble over. It is only compiled.
#include <algorithm>
#include <concepts>
#include <coroutine>
#include <functional>
#include <ranges>
#include <string>
#include <variant>
#include <vector>
void spin();
template <class A, class B> struct Join { A a; B b; };
template <int N> struct Deep { using type = Join<typename Deep<N - 1>::type, int>; };
template <> struct Deep<0> { using type = int; };
template <class T> struct Nested { template <class U> static void append(const T &, U *&) { spin(); } };
template <class T> requires std::integral<T> void constrained(T) { spin(); }
void abbreviated(std::floating_point auto) { spin(); }
struct Point { int x, y; };
template <Point P> void by_value() { spin(); }
template <auto V> void by_auto() { spin(); }
template <class T> std::enable_if_t<std::conjunction<std::is_class<T>, std::is_move_assignable<T>>::value> guarded(T &) { spin(); }
struct Loud { Loud() {} Loud(Loud &&) { spin(); } Loud &operator=(Loud &&) { spin(); return *this; } };
struct Order { auto operator<=>(const Order &) const { spin(); return 0 <=> 0; } };
struct Task { struct promise_type {
    Task get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
}; };
Task coroutine(int) { spin(); co_return; }
std::string tagged() { spin(); return {}; }
void round_of_calls() {
    int *at = nullptr;
    Nested<Deep<40>::type>::append({}, at);
    constrained(1);
    abbreviated(1.0);
    by_value<Point{1, 2}>();
    by_auto<'c'>();
    Loud a, b;
    guarded(a);
    std::swap(a, b);
    (void)(Order{} < Order{});
    []<class T>(T) { spin(); }(1);
    std::visit([](auto &&) { spin(); }, std::variant<int, std::string>(1));
    std::function<void()>([] { spin(); })();
    std::vector<int> v{2, 1};
    std::ranges::sort(v, [](int l, int r) { spin(); return l < r; });
    for (int n : v | std::views::filter([](int) { spin(); return true; })) (void)n;
    coroutine(1);
    tagged();
}

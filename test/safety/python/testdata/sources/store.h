// A small C++ library, which store_pybind11.cpp and store_nanobind.cpp bind under the same names.
#pragma once

#include <Python.h>

#include <functional>
#include <numeric>
#include <thread>
#include <vector>

// Native memory, in an object that the garbage collector does not know.
struct Column {
  explicit Column(size_t length) : values(length) { std::iota(values.begin(), values.end(), 0); }
  long sum() const { return std::accumulate(values.begin(), values.end(), 0L); }

  std::vector<long> values;
};

// Python objects behind a C++ container. Only a tp_traverse of our own can show them.
template <typename Object>
struct Shelf {
  void add(Object item) { items.push_back(std::move(item)); }

  int traverse(visitproc visit, void *arg) const {
    for (const Object &item : items) Py_VISIT(item.ptr());
    return 0;
  }

  void clear() {
    std::vector<Object> released;  // a finalizer may look at the shelf
    released.swap(items);
  }

  std::vector<Object> items;
};

// Python objects that nothing shows to the garbage collector.
template <typename Object>
struct Sealed {
  Object item;
};

// Python overrides this.
struct Source {
  virtual ~Source() = default;
  virtual long read(int number) = 0;
};

inline long drain(Source &source, int count) {
  long total = 0;
  for (int number = 0; number < count; number++) total += source.read(number);
  return total;
}

// Each call comes from a thread that Python did not start, and so makes and deletes a thread state.
inline long in_native_thread(int count, const std::function<long(int)> &callback) {
  long total = 0;
  std::thread([&] {
    for (int number = 0; number < count; number++) total += callback(number);
  }).join();
  return total;
}

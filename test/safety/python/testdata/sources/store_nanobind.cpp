#include <nanobind/make_iterator.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/function.h>
#include <nanobind/trampoline.h>

#include "store.h"

namespace nb = nanobind;
using ObjectShelf = Shelf<nb::object>;
using WithoutGIL = nb::call_guard<nb::gil_scoped_release>;

struct PythonSource : Source {
  NB_TRAMPOLINE(Source);
  long read(int number) override { NB_OVERRIDE_PURE(read, number); }
};

static int traverse_shelf(PyObject *self, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE(self));
  return nb::inst_ready(self) ? nb::inst_ptr<ObjectShelf>(self)->traverse(visit, arg) : 0;
}

static int clear_shelf(PyObject *self) {
  if (nb::inst_ready(self)) nb::inst_ptr<ObjectShelf>(self)->clear();
  return 0;
}

static PyType_Slot gc_slots[] = {
    {Py_tp_traverse, (void *)traverse_shelf}, {Py_tp_clear, (void *)clear_shelf}, {0, nullptr}};

struct Record {};

static auto iterate(Column &self) {
  return nb::make_iterator(nb::type<Column>(), "ColumnIterator", self.values.begin(), self.values.end());
}

NB_MODULE(bound_store, module) {
  nb::class_<Column>(module, "Column")
      .def(nb::init<size_t>())
      .def("sum", &Column::sum, WithoutGIL())
      .def("__iter__", iterate, nb::keep_alive<0, 1>());
  nb::class_<ObjectShelf>(module, "Shelf", nb::type_slots(gc_slots)).def(nb::init<>()).def("add", &ObjectShelf::add);
  nb::class_<Sealed<nb::object>>(module, "Sealed").def(nb::init<nb::object>());
  nb::class_<Record>(module, "Record", nb::dynamic_attr()).def(nb::init<>());
  nb::class_<Source, PythonSource>(module, "Source").def(nb::init<>());
  module.def("drain", drain);
  module.def("in_native_thread", in_native_thread, WithoutGIL());
}

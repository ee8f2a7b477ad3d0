#include <pybind11/functional.h>
#include <pybind11/pybind11.h>

#include "store.h"

namespace py = pybind11;
using ObjectShelf = Shelf<py::object>;
using WithoutGIL = py::call_guard<py::gil_scoped_release>;

struct PythonSource : Source {
  long read(int number) override { PYBIND11_OVERRIDE_PURE(long, Source, read, number); }
};

static void support_gc(PyHeapTypeObject *heap_type) {
  PyTypeObject &type = heap_type->ht_type;
  type.tp_flags |= Py_TPFLAGS_HAVE_GC;
  type.tp_traverse = [](PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    return py::detail::is_holder_constructed(self) ? py::handle(self).cast<ObjectShelf &>().traverse(visit, arg) : 0;
  };
  type.tp_clear = [](PyObject *self) {
    if (py::detail::is_holder_constructed(self)) py::handle(self).cast<ObjectShelf &>().clear();
    return 0;
  };
}

struct Record {};

PYBIND11_MODULE(bound_store, module) {
  py::class_<Column>(module, "Column")
      .def(py::init<size_t>())
      .def("sum", &Column::sum, WithoutGIL())
      .def("__iter__", [](Column &self) { return py::make_iterator(self.values); }, py::keep_alive<0, 1>());
  py::class_<ObjectShelf>(module, "Shelf", py::custom_type_setup(support_gc))
      .def(py::init<>())
      .def("add", &ObjectShelf::add);
  py::class_<Sealed<py::object>>(module, "Sealed").def(py::init<py::object>());
  py::class_<Record>(module, "Record", py::dynamic_attr()).def(py::init<>());
  py::class_<Source, PythonSource>(module, "Source").def(py::init<>());
  module.def("drain", drain);
  module.def("in_native_thread", in_native_thread, WithoutGIL());
}

// gausskl._core, which the package's Python files wrap.
#include <gausskl/forms.hpp>

#include "gradient.h"
#include "paired.h"
#include "scoring.h"

namespace gausskl::python {

namespace {

nb::dict forms_of(gausskl::Shape shape) {
  nb::dict ids;
  for (const FormInfo& form : forms) {
    if (form.shape == shape) ids[form.name] = form.id;
  }
  return ids;
}

}  // namespace
}  // namespace gausskl::python

#define GAUSSKL_EXPORT_DIVERGENCE(name)                                            \
  module.attr(#name) = Divergence {                                                \
    gausskl_##name, gausskl_##name##_terms, gausskl_##name##_sum,                  \
        {gausskl_##name##_gradient, gausskl_##name##_hessian_product},             \
        {gausskl_##name##_terms_gradient, gausskl_##name##_terms_hessian_product}, \
        gausskl_pairwise_##name                                                    \
  }

NB_MODULE(_core, module) {  // NOLINT
  using namespace gausskl::python;
  import_dependencies();
  // PyTorch's registry of operators holds the divergences until the process ends.
  nb::set_leak_warnings(false);
  module.attr("diagonal_forms") = forms_of(gausskl::Shape::diagonal);
  module.attr("full_forms") = forms_of(gausskl::Shape::full);
  module.attr("standard_normal_form") = int32_t{GAUSSKL_STANDARD_NORMAL};
  module.def("active_isa", gausskl_active_isa);
  module.def("version", gausskl_version);

  nb::class_<Divergence>(module, "Divergence")
      .def("values", paired_values)
      .def("terms", paired_terms)
      .def("sum", paired_sum)
      .def("derivatives", derivatives, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
           nb::arg(), nb::arg(), nb::arg())
      .def("pairwise", pairwise);
  GAUSSKL_EXPORT_DIVERGENCE(kl);
  GAUSSKL_EXPORT_DIVERGENCE(symmetric_kl);

  nb::class_<Bank>(module, "Bank")
      .def(nb::init<nb::handle, int32_t, int>())
      .def("count", &Bank::count)
      .def("scores", &Bank::scores)
      .def("nearest", &Bank::nearest);
}

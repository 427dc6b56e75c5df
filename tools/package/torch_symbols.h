/* An extension that was built for another PyTorch finds its libraries, but not all of its symbols.
 */
#pragma once

#include "inspect/subject.h"

#define SG_TORCH_LIBRARIES "libtorch.so libtorch_*.so libc10.so libc10_*.so"

/* Adds a problem if a part imports a symbol of PyTorch's that no other part defines. */
void sg_torch_symbols_check(struct sg_subject *subject);

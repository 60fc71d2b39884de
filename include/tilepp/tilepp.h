#pragma once

// The embedded language, the runtime and the exporter.

#include <tilepp/dsl.h>
#include <tilepp/export.h>
#include <tilepp/runtime.h>
#include <tilepp/signature.h>

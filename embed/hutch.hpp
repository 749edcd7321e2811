#pragma once

// All that a program needs to embed Hutch.

#include <hutch/embed/runtime.hpp>
#include <hutch/providers/files/files.hpp>
#include <hutch/providers/host/host.hpp>
#include <hutch/providers/local/local.hpp>
#include <hutch/providers/monty/monty.hpp>

#pragma once

constexpr int hidden = 128;

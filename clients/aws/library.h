// What the users of AWS's C libraries share.
#pragma once

#include <string_view>

#include "aws/common/byte_buf.h"

namespace oncesink::aws {

// Sets the libraries up at its first call.
aws_allocator* Allocator();

inline aws_byte_cursor CursorOf(std::string_view text) {
  return aws_byte_cursor_from_array(text.data(), text.size());
}

inline std::string_view TextOf(aws_byte_cursor cursor) {
  return {reinterpret_cast<const char*>(cursor.ptr), cursor.len};
}

}  // namespace oncesink::aws

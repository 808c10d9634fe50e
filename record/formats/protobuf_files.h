#pragma once

#include "google/protobuf/descriptor.h"
#include "record/formats/schema.h"

namespace oncesink {

// Adds the texts to the pool, with the imports that a registry takes for granted. Returns the last.
absl::StatusOr<const google::protobuf::FileDescriptor*> BuildProtobufFiles(
    absl::Span<const SchemaText> texts, google::protobuf::DescriptorPool& pool);

}  // namespace oncesink

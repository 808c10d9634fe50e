#pragma once

#include <set>
#include <string>

#include "google/protobuf/descriptor.h"
#include "record/formats/schema.h"

namespace oncesink {

// A parsed .proto file. It points into its pool.
struct ProtobufFile {
  const google::protobuf::FileDescriptor* descriptor = nullptr;
  // The full names of the types that `map<K, V>` fields imply, and that the text does not declare.
  std::set<std::string, std::less<>> implied_types;
};

// Adds the texts to the pool, with the imports that a registry takes for granted. Returns the last.
absl::StatusOr<ProtobufFile> BuildProtobufFiles(absl::Span<const SchemaText> texts,
                                                google::protobuf::DescriptorPool& pool);

}  // namespace oncesink

#pragma once

#include <string>
#include <string_view>

#include "config/types.h"

namespace oncesink::kafka {

// librdkafka's properties, as the user set them.
using Properties = config::Map<config::Deferred>;

// Refuses what librdkafka does not know, and what would break a promise.
config::Type<Properties> PropertiesType();

// Returns whether only a member of a consumer group has a use for the property.
bool IsGroupProperty(std::string_view name);

// It is empty if the properties name none.
std::string BrokersOf(const Properties& properties);

// Returns whether a producer would compress its batches.
bool Compresses(const Properties& properties);

// Returns the property's value, or `fallback`.
std::string PropertyOr(const Properties& properties, std::string_view name,
                       std::string_view fallback);

}  // namespace oncesink::kafka

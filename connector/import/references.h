#pragma once

#include "connector/import/translation.h"

namespace oncesink::importer {

// Rewrites what Connect's config providers would fill in, in every key, as references of ours.
// Placeholders that a sink or a transform fills, such as ${topic}, stay.
void TranslateReferences(Translation& t);

}  // namespace oncesink::importer

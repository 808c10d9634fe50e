// The client libraries, as a whole.
#pragma once

#include <string>
#include <vector>

namespace oncesink {

// The libraries come with the package, and know neither this system's CA certificates nor where
// they have been unpacked. It sets variables, so it must be called before any other thread exists.
void AdaptLibrariesToSystem();

// SSL_CERT_FILE, or else this distribution's bundle. Empty if there is none.
std::string SystemCaFile();
// SSL_CERT_DIR. Empty if it is not set.
std::string SystemCaFolder();

// Each as "name version".
std::vector<std::string> ClientLibraries();
std::string KafkaFeatures();

}  // namespace oncesink

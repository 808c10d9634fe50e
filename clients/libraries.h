// The client libraries, as a whole.
#pragma once

#include <string>
#include <vector>

namespace oncesink {

// The libraries come with the package, and know neither this system's CA certificates nor where
// they have been unpacked. It sets variables, so it must be called before any other thread exists.
void AdaptLibrariesToSystem();

// Returns SSL_CERT_FILE, or else this distribution's bundle. It is empty if there is none.
std::string SystemCaFile();
// Returns SSL_CERT_DIR. It is empty if it is not set.
std::string SystemCaFolder();

// Returns each as "name version".
std::vector<std::string> ClientLibraries();
std::string KafkaFeatures();

}  // namespace oncesink

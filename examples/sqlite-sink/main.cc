#include "sqlite_sink.h"

int main(int argc, char** argv) { oncesink::sdk::Main(argc, argv, {SqliteSinkType()}); }

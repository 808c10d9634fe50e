// A Redis module that stands in for RedisJSON, of which no package is at hand. It has that module's
// type name, and its JSON.SET and JSON.GET for the root path. It keeps the text as it is.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

namespace {

using Handle = void*;
using Command = int (*)(Handle context, Handle* words, int count);

// The first version of the module API's RedisModuleTypeMethods. Nothing is ever saved.
struct TypeMethods {
  uint64_t version = 1;
  std::array<void*, 5> unused{};
  void (*free)(void* value) = nullptr;
};

constexpr int kReadAndWrite = 3;

int (*find_api)(const char* name, void* function) = nullptr;
Handle json_type = nullptr;

template <typename Result, typename... Arguments>
Result Call(const std::string& name, Arguments... arguments) {
  Result (*function)(Arguments...) = nullptr;
  find_api(("RedisModule_" + name).c_str(), static_cast<void*>(&function));
  return function(arguments...);
}

int SetOrGet(Handle context, Handle* words, int count) {
  Call<void>("AutoMemory", context);
  Handle key = Call<Handle>("OpenKey", context, words[1], kReadAndWrite);
  const bool exists = Call<int>("KeyType", key) != 0;
  if (exists && Call<Handle>("ModuleTypeGetType", key) != json_type)
    return Call<int>("ReplyWithError", context, "Existing key has wrong Redis type");
  if (count == 4) {
    size_t size = 0;
    const char* text = Call<const char*>("StringPtrLen", words[3], &size);
    if (exists) {
      Call<std::string*>("ModuleTypeGetValue", key)->assign(text, size);
    } else {
      Call<int>("ModuleTypeSetValue", key, json_type, new std::string(text, size));
    }
    return Call<int>("ReplyWithSimpleString", context, "OK");
  }
  if (!exists) return Call<int>("ReplyWithNull", context);
  const auto* text = Call<std::string*>("ModuleTypeGetValue", key);
  return Call<int>("ReplyWithStringBuffer", context, text->data(), text->size());
}

}  // namespace

// A context begins with the function that finds all others.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] int RedisModule_OnLoad(Handle context, Handle*, int) {
  find_api = *static_cast<decltype(find_api)*>(context);
  Call<void>("SetModuleAttribs", context, "ReJSON", 1, 1);
  static TypeMethods methods = {.free = [](void* text) { delete static_cast<std::string*>(text); }};
  json_type = Call<Handle>("CreateDataType", context, "ReJSON-RL", 3, &methods);
  const Command command = SetOrGet;
  return Call<int>("CreateCommand", context, "json.set", command, "write deny-oom", 1, 1, 1) |
         Call<int>("CreateCommand", context, "json.get", command, "readonly", 1, 1, 1);
}

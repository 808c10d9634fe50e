// A package of ICU's data that has no items. The compiler's command line gives its SYMBOL.
// ICU's calls that need an item then return an error.
#include <stdint.h>

enum { kHeaderSize = 32, kInfoSize = 20 };

// This is ICU's header of a data file, and then the number of items.
const struct {
  uint16_t header_size;
  uint8_t magic[2];
  uint16_t info_size, reserved_word;
  uint8_t is_big_endian, charset_family, utf16_unit_size, reserved_byte;
  char format[4];
  uint8_t format_version[4], data_version[4];
  _Alignas(kHeaderSize) uint32_t item_count;
} SYMBOL = {
    .header_size = kHeaderSize,
    .magic = {0xda, 0x27},
    .info_size = kInfoSize,
    .is_big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__,
    .utf16_unit_size = 2,
    .format = {'C', 'm', 'n', 'D'},
    .format_version = {1},
    .item_count = 0,
};

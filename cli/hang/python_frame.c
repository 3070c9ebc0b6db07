/* CPython's API for frames needs the GIL and a thread in the rank, so this reads the interpreter's structures itself.
 */
#include "hang/python_frame.h"

#include "util/base.h"

#include <stdio.h>
#include <string.h>
#include <sys/uio.h>

/* Byte offsets in a 64-bit build with a GIL. */
typedef struct {
    int minor_version;
    int thread_frame; /* PyThreadState.current_frame, or .cframe before 3.13 */
    int cframe_frame; /* _PyCFrame.current_frame, or NO_FIELD */
    int frame_code;   /* _PyInterpreterFrame.f_executable, or .f_code before 3.13 */
    int first_line;   /* PyCodeObject.co_firstlineno */
    int instructions; /* PyCodeObject.co_code_adaptive */
    int ascii_text;   /* sizeof(PyASCIIObject) */
    int compact_text; /* sizeof(PyCompactUnicodeObject) */
} python_layout;

constexpr int NO_FIELD = -1;
static const python_layout layouts[] = {
    {11, 56, 8, 32, 72, 184, 48, 72},
    {12, 56, 0, 0, 68, 192, 40, 56},
    {13, 72, NO_FIELD, 0, 68, 200, 40, 56},
    {14, 72, NO_FIELD, 0, 68, 208, 40, 56},
};

/* The offsets that these versions share. */
constexpr int OBJECT_TYPE = 8;
constexpr int OBJECT_LENGTH = 16;
constexpr int FRAME_INSTRUCTION = 56;
constexpr int CODE_FILE = 112;
constexpr int CODE_NAME = 120;
constexpr int CODE_LINE_TABLE = 136;
constexpr int BYTES_DATA = 32;
constexpr int STRING_FLAGS = 32;

constexpr size_t MAX_LINE_TABLE_BYTES = 1 << 20;

/* After one read has failed, all reads give zeros. */
typedef struct {
    pid_t pid;
    bool has_failed;
} memory_reader;

static void read_memory(memory_reader *reader, uint64_t address, void *buffer, size_t bytes)
{
    struct iovec local = {buffer, bytes},
                 remote = {(void *)(uintptr_t)address, bytes}; // NOLINT(performance-no-int-to-ptr)
    if (!reader->has_failed && process_vm_readv(reader->pid, &local, 1, &remote, 1, 0) == (ssize_t)bytes) return;

    reader->has_failed = true;
    memset(buffer, 0, bytes);
}

static uint64_t read_word(memory_reader *reader, uint64_t address)
{
    uint64_t word;
    read_memory(reader, address, &word, sizeof word);
    return word;
}

/* Reads the end of the str object at `string`. Characters outside ASCII become '?'. */
static void read_string(memory_reader *reader, const python_layout *layout, uint64_t string, char *text, size_t bytes)
{
    constexpr int KIND_SHIFT = 2;
    constexpr int KIND_MASK = 7;
    constexpr int ASCII_FLAG = 1 << 6;
    uint64_t flags = read_word(reader, string + STRING_FLAGS);
    uint64_t data = string + (flags & ASCII_FLAG ? layout->ascii_text : layout->compact_text);
    size_t character_bytes = MIN((flags >> KIND_SHIFT) & KIND_MASK, sizeof(uint32_t));

    size_t length = read_word(reader, string + OBJECT_LENGTH);
    size_t copied_length = MIN(length, bytes - 1);
    for (size_t i = 0; i < copied_length; i++) {
        uint32_t character = 0;
        read_memory(reader, data + (length - copied_length + i) * character_bytes, &character, character_bytes);
        text[i] = (char)(character >= ' ' && character <= '~' ? character : '?');
    }
    text[copied_length] = 0;
}

/* Decodes the signed integer at `table[index]`. Each byte has six bits of it, and a flag if another byte follows. */
static int decode_signed_varint(const uint8_t *table, size_t table_bytes, size_t index)
{
    constexpr unsigned VALUE_BITS = 6;
    constexpr unsigned CONTINUES = 1 << VALUE_BITS;
    unsigned value = 0;
    for (unsigned shift = 0; index < table_bytes && shift < 30; shift += VALUE_BITS, index++) {
        value |= (table[index] & (CONTINUES - 1)) << shift;
        if (!(table[index] & CONTINUES)) break;
    }
    return value & 1 ? -(int)(value >> 1) : (int)(value >> 1);
}

/* Returns the line of the instruction with that index, relative to the function's first line. In `table`, a byte with
 * its high bit set starts an entry, and has the entry's format in bits 3 to 6 and its instruction count less one below.
 */
static int64_t find_line_offset(const uint8_t *table, size_t table_bytes, uint64_t instruction_index)
{
    constexpr int FIRST_ONE_LINE_FORMAT = 10;
    constexpr int NO_COLUMN_FORMAT = 13;
    constexpr int LONG_FORMAT = 14;
    int64_t line_offset = 0;
    uint64_t instruction_count = 0;
    for (size_t i = 0; i < table_bytes && instruction_count <= instruction_index; i++) {
        if (!(table[i] & 0x80)) continue;

        int format = (table[i] >> 3) & 15;
        if (format == NO_COLUMN_FORMAT || format == LONG_FORMAT)
            line_offset += decode_signed_varint(table, table_bytes, i + 1);
        else if (format >= FIRST_ONE_LINE_FORMAT && format < NO_COLUMN_FORMAT)
            line_offset += format - FIRST_ONE_LINE_FORMAT;
        instruction_count += (table[i] & 7) + 1;
    }
    return line_offset;
}

static long read_line(memory_reader *reader, const python_layout *layout, uint64_t frame, uint64_t code)
{
    constexpr int INSTRUCTION_BYTES = 2;
    uint64_t instruction = read_word(reader, frame + FRAME_INSTRUCTION);
    uint64_t instruction_index = (instruction - code - layout->instructions) / INSTRUCTION_BYTES;

    static uint8_t table[MAX_LINE_TABLE_BYTES];
    uint64_t table_object = read_word(reader, code + CODE_LINE_TABLE);
    size_t table_bytes = read_word(reader, table_object + OBJECT_LENGTH);
    if (table_bytes > sizeof table) {
        reader->has_failed = true;
        return 0;
    }
    read_memory(reader, table_object + BYTES_DATA, table, table_bytes);

    int32_t first_line;
    read_memory(reader, code + layout->first_line, &first_line, sizeof first_line);
    return first_line + find_line_offset(table, table_bytes, instruction_index);
}

static const python_layout *find_layout(uint64_t version)
{
    if (sizeof(void *) != sizeof(uint64_t) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__) return nullptr;

    for (int i = 0; i < TUTTI_COUNT(layouts); i++)
        if (version >> 16 == (uint64_t)(3 << 8 | layouts[i].minor_version)) return &layouts[i];
    return nullptr;
}

void tutti_python_frame_describe(const tutti_python_thread *thread, char *text, size_t text_bytes)
{
    const python_layout *layout = find_layout(thread->version);
    if (!layout) return;

    memory_reader reader = {.pid = thread->pid};
    uint64_t frame = read_word(&reader, thread->thread_state + layout->thread_frame);
    if (layout->cframe_frame != NO_FIELD) frame = read_word(&reader, frame + layout->cframe_frame);

    /* From 3.14 on, the low bits of the reference are a tag. A build with another layout fails the type check. */
    uint64_t code = read_word(&reader, frame + layout->frame_code) & ~(uint64_t)7;
    if (read_word(&reader, code + OBJECT_TYPE) != thread->code_type) return;

    char function[64], file[128];
    read_string(&reader, layout, read_word(&reader, code + CODE_NAME), function, sizeof function);
    read_string(&reader, layout, read_word(&reader, code + CODE_FILE), file, sizeof file);
    long line = read_line(&reader, layout, frame, code);
    if (!reader.has_failed) snprintf(text, text_bytes, "%s at %s:%ld", function, basename(file), line);
}

/* The dynamic loader has no call that withdraws a symbol, so this edits libtutti_preload's symbol table and the other
 * libraries' address tables in memory. */
#include "preload/absent_functions.h"

#include "preload/libraries.h"
#include "util/allocation.h"

#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct dl_phdr_info loaded_object;

typedef struct {
    loaded_object own; /* libtutti_preload */
    ElfW(Addr) * addresses;
    size_t count;
} absent_functions;

static const ElfW(Phdr) * find_segment(const loaded_object *object, ElfW(Word) type)
{
    for (int i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == type) return &object->dlpi_phdr[i];
    return nullptr;
}

static void *get_pointer(ElfW(Addr) address)
{
    return (void *)address; // NOLINT(performance-no-int-to-ptr)
}

/* Returns the value of the dynamic section's entry `tag`, or 0. */
static ElfW(Xword) get_dynamic_value(const loaded_object *object, ElfW(Sxword) tag)
{
    const ElfW(Phdr) *segment = find_segment(object, PT_DYNAMIC);
    if (!segment) return 0;

    for (const ElfW(Dyn) *entry = get_pointer(object->dlpi_addr + segment->p_vaddr); entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag) return entry->d_un.d_val;
    return 0;
}

/* The loader has added the load address to the entry, unless the dynamic section is read-only. */
static void *get_dynamic_table(const loaded_object *object, ElfW(Sxword) tag)
{
    ElfW(Addr) address = get_dynamic_value(object, tag);
    return get_pointer(address && address < object->dlpi_addr ? object->dlpi_addr + address : address);
}

/* Returns the PF_* flags of the page at `address`, or 0. The loader rounds both ends of RELRO down. */
static ElfW(Word) get_page_flags(const loaded_object *object, ElfW(Addr) address, ElfW(Addr) page_mask)
{
    ElfW(Addr) offset = address - object->dlpi_addr;
    const ElfW(Phdr) *relro = find_segment(object, PT_GNU_RELRO);
    if (relro && offset >= (relro->p_vaddr & page_mask) && offset < ((relro->p_vaddr + relro->p_memsz) & page_mask))
        return PF_R;

    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && offset - segment->p_vaddr < segment->p_memsz) return segment->p_flags;
    }
    return 0;
}

/* Leaves code unchanged, since other threads may be running it. */
static void clear_word(const loaded_object *object, ElfW(Addr) * word)
{
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    ElfW(Addr) page_mask = ~(page_bytes - 1);
    void *page = get_pointer((ElfW(Addr))word & page_mask);
    ElfW(Word) flags = get_page_flags(object, (ElfW(Addr))word, page_mask);

    if (flags & PF_W) {
        *word = 0;
    } else if (flags == PF_R && !mprotect(page, page_bytes, PROT_READ | PROT_WRITE)) {
        *word = 0;
        mprotect(page, page_bytes, PROT_READ);
    }
}

/* Fortran's names are all in one case. They stay, because the bindings may be loaded later. */
static bool is_c_function(const char *name)
{
    if (!isupper((unsigned char)*name)) return false;
    while (*name && !islower((unsigned char)*name)) name++;
    return *name;
}

/* The loader skips a symbol whose value is zero. */
static void withdraw_symbols(absent_functions *absent, void *mpi_handle)
{
    const loaded_object *own = &absent->own;
    const Elf_Symndx *hash_table = get_dynamic_table(own, DT_HASH);
    ElfW(Sym) *symbols = get_dynamic_table(own, DT_SYMTAB);
    const char *names = get_dynamic_table(own, DT_STRTAB);
    size_t symbol_count = hash_table ? hash_table[1] : 0;

    absent->addresses = tutti_allocate(symbol_count, sizeof *absent->addresses);
    for (size_t i = 0; absent->addresses && i < symbol_count; i++) {
        const char *name = names + symbols[i].st_name;
        if (symbols[i].st_shndx == SHN_UNDEF || !is_c_function(name)) continue;
        if (dlsym(mpi_handle, name) || dlsym(RTLD_NEXT, name)) continue;

        absent->addresses[absent->count++] = own->dlpi_addr + symbols[i].st_value;
        clear_word(own, &symbols[i].st_value);
    }
}

static bool is_absent(const absent_functions *absent, ElfW(Addr) address)
{
    for (size_t i = 0; i < absent->count; i++)
        if (absent->addresses[i] == address) return true;
    return false;
}

/* The relative relocations come first, and have no symbol. Those of the PLT are calls, which test nothing. */
static int clear_weak_references(loaded_object *object, size_t, void *absent)
{
    const ElfW(Rela) *relocations = get_dynamic_table(object, DT_RELA);
    const ElfW(Sym) *symbols = get_dynamic_table(object, DT_SYMTAB);
    const char *names = get_dynamic_table(object, DT_STRTAB);
    if (!relocations || !symbols || !names) return 0;

    size_t relocation_count = get_dynamic_value(object, DT_RELASZ) / sizeof *relocations;
    for (size_t i = get_dynamic_value(object, DT_RELACOUNT); i < relocation_count; i++) {
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
        if (ELF64_ST_BIND(symbol->st_info) != STB_WEAK || symbol->st_shndx != SHN_UNDEF) continue;
        if (!strstr(names + symbol->st_name, "MPI")) continue;

        ElfW(Addr) *reference = get_pointer(object->dlpi_addr + relocations[i].r_offset);
        if (is_absent(absent, *reference)) clear_word(object, reference);
    }
    return 0;
}

/* `own` has only its load address on entry. */
static int find_own_object(loaded_object *object, size_t, void *own_pointer)
{
    loaded_object *own = own_pointer;
    if (object->dlpi_addr != own->dlpi_addr) return 0;

    own->dlpi_phdr = object->dlpi_phdr;
    own->dlpi_phnum = object->dlpi_phnum;
    return 1;
}

/* The callbacks of dl_iterate_phdr hold one of the loader's locks, so they must not call dlsym. */
void tutti_absent_functions_hide(void *mpi_handle)
{
    absent_functions absent = {.own.dlpi_addr = tutti_library_get_own()->l_addr};
    dl_iterate_phdr(find_own_object, &absent.own);
    withdraw_symbols(&absent, mpi_handle);
    dl_iterate_phdr(clear_weak_references, &absent);
    free(absent.addresses);
}

/*
 * Keys lie all over memory, and mostly start alike. So they are sorted by a copy of the eight bytes from where they
 * first differ, and then those that tie are sorted in the same way.
 */
#include <algorithm>
#include <cstring>
#include <endian.h>
#include <string_view>

extern "C" {
#include "core/storage/sort.h"
}

namespace
{

constexpr int FEW = 4, DEPTH_LIMIT = 8;

std::string_view text_of(const tr_sorted_key &key)
{
    return {static_cast<const char *>(key.key), key.length};
}

uint64_t head_of(std::string_view rest)
{
    uint64_t head = 0;
    if (rest.size() >= sizeof head)
        memcpy(&head, rest.data(), sizeof head);
    else
        std::copy(rest.begin(), rest.end(), reinterpret_cast<char *>(&head));
    return be64toh(head);
}

/* All the keys have their first `known` bytes in common. */
void sort_from(tr_sorted_key *keys, tr_sorted_key *end, size_t known, int depth)
{
    auto rest = [&](const tr_sorted_key &key) { return text_of(key).substr(known); };
    if (end - keys <= FEW || depth == DEPTH_LIMIT) {
        std::sort(keys, end, [&](const tr_sorted_key &a, const tr_sorted_key &b) { return rest(a) < rest(b); });
        return;
    }
    std::string_view common = rest(*keys);
    for (const tr_sorted_key *each = keys + 1; each < end && !common.empty(); each++) {
        std::string_view text = rest(*each);
        if (text.substr(0, common.size()) != common)
            common.remove_suffix(common.end() -
                                 std::mismatch(common.begin(), common.end(), text.begin(), text.end()).first);
    }
    known += common.size();
    for (tr_sorted_key *each = keys; each < end; each++)
        each->head = head_of(rest(*each));
    auto by_head = [](const tr_sorted_key &a, const tr_sorted_key &b) { return a.head < b.head; };
    if (!std::is_sorted(keys, end, by_head))
        std::sort(keys, end, by_head);
    for (tr_sorted_key *tie = keys, *after; tie < end; tie = after) {
        after = std::find_if(tie + 1, end, [&](const tr_sorted_key &key) { return key.head != tie->head; });
        if (after - tie > 1)
            sort_from(tie, after, known, depth + 1);
    }
}

} // namespace

void tr_sort_keys(tr_sorted_key *keys, size_t count)
{
    if (count > 1)
        sort_from(keys, keys + count, 0, 0);
}

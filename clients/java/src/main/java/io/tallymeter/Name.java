package io.tallymeter;

import java.util.regex.Pattern;

/** A category and key that pass the consumer's rules, which would reject a record whole. */
final class Name {
  private static final Pattern CATEGORY = Pattern.compile("[\\p{L}\\p{M}\\p{Nd}_.-]{1,64}");
  private static final int MAX_KEY_BYTES = 1024;
  private static final int ENTRY_BYTES = 128;

  final String category;
  final String key;

  /** What an entry of this name is charged in the buffer. */
  final int cost;

  Name(String category, String key) {
    this.category = category == null || category.isEmpty() ? "config" : category;
    this.key = key;
    require(
        CATEGORY.matcher(this.category).matches(),
        "a category is up to 64 letters, digits, '_', '.' and '-'");
    cost =
        ENTRY_BYTES
            + utf8Size("the category", this.category, MAX_KEY_BYTES)
            + utf8Size("the key", key, MAX_KEY_BYTES);
    require(!key.isEmpty(), "the key is empty");
  }

  /** Unlike getBytes, this refuses half of a surrogate pair instead of turning it into "?". */
  static int utf8Size(String what, String text, int limit) {
    if (text == null) {
      throw new IllegalArgumentException(what + " is null");
    }
    int size = 0;
    for (int i = 0; i < text.length(); ) {
      int c = text.codePointAt(i);
      i += Character.charCount(c);
      size += c < 0x80 ? 1 : c < 0x800 ? 2 : c < 0x10000 ? 3 : 4;
      if (c >= Character.MIN_SURROGATE && c <= Character.MAX_SURROGATE) {
        throw new IllegalArgumentException(what + " holds half of a surrogate pair");
      }
      if (size > limit) {
        throw new IllegalArgumentException(what + " is longer than " + limit + " bytes");
      }
    }
    return size;
  }

  static void require(boolean ok, String otherwise) {
    if (!ok) {
      throw new IllegalArgumentException(otherwise);
    }
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Name
        && category.equals(((Name) other).category)
        && key.equals(((Name) other).key);
  }

  @Override
  public int hashCode() {
    return 31 * category.hashCode() + key.hashCode();
  }
}

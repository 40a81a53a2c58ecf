package io.lakecache.core;

import static java.nio.charset.StandardCharsets.UTF_8;

/**
 * Puts users' text into a request, where it must stay text.
 */
final class Text
{
    private static final String HEX = "0123456789ABCDEF";

    private Text() {}

    /**
     * Encodes all but the slashes, in the one spelling that signature version 4 allows.
     */
    static String percentEncode(String text)
    {
        StringBuilder encoded = new StringBuilder();
        for (byte b : text.getBytes(UTF_8)) {
            if (b > 0 && (Character.isLetterOrDigit(b) || "/-_.~".indexOf(b) >= 0)) {
                encoded.append((char) b);
            }
            else {
                encoded.append('%').append(HEX.charAt(b >> 4 & 15)).append(HEX.charAt(b & 15));
            }
        }
        return encoded.toString();
    }

    /**
     * Returns a header's line, or nothing if the value is empty or a node would refuse the read for it.
     */
    static String optionalHeader(String name, String value, int maxBytes)
    {
        boolean fits = !value.isEmpty() && value.getBytes(UTF_8).length <= maxBytes && value.chars().noneMatch(Character::isISOControl);
        return fits ? name + ": " + value + "\r\n" : "";
    }
}

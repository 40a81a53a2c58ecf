package io.lakecache.core;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

import static java.lang.String.format;
import static java.util.Collections.emptyList;
import static java.util.Collections.emptyMap;

/**
 * A JSON value, as far as the cluster's answers need one. What is absent, or of another type, reads as empty.
 */
final class Json
{
    private static final Json EMPTY = new Json("", emptyList(), emptyMap());
    private static final int MAX_DEPTH = 32;

    private final String text;
    private final List<Json> elements;
    private final Map<String, Json> fields;

    private Json(String text, List<Json> elements, Map<String, Json> fields)
    {
        this.text = text;
        this.elements = elements;
        this.fields = fields;
    }

    /**
     * @throws IllegalArgumentException if it is not JSON
     */
    static Json parse(String source)
    {
        Parser parser = new Parser(source);
        Json value = parser.value(0);
        parser.skipSpace();
        parser.require(parser.position == source.length());
        return value;
    }

    static String quote(String text)
    {
        StringBuilder quoted = new StringBuilder("\"");
        for (char c : text.toCharArray()) {
            if (c < ' ' || c == '"' || c == '\\') {
                quoted.append(format("\\u%04x", (int) c));
            }
            else {
                quoted.append(c);
            }
        }
        return quoted.append('"').toString();
    }

    Json get(String field)
    {
        return fields.getOrDefault(field, EMPTY);
    }

    List<Json> elements()
    {
        return elements;
    }

    String text()
    {
        return text;
    }

    private static final class Parser
    {
        private final String source;
        private int position;

        Parser(String source)
        {
            this.source = source;
        }

        Json value(int depth)
        {
            require(depth < MAX_DEPTH);
            if (take('"')) {
                return new Json(restOfString(), emptyList(), emptyMap());
            }
            if (take('[')) {
                List<Json> elements = new ArrayList<>();
                while (!take(']')) {
                    require(elements.isEmpty() || take(','));
                    elements.add(value(depth + 1));
                }
                return new Json("", elements, emptyMap());
            }
            if (take('{')) {
                Map<String, Json> fields = new HashMap<>();
                while (!take('}')) {
                    require((fields.isEmpty() || take(',')) && take('"'));
                    String name = restOfString();
                    require(take(':'));
                    fields.put(name, value(depth + 1));
                }
                return new Json("", emptyList(), fields);
            }
            // A number, true, false or null
            int start = position;
            while (position < source.length() && "0123456789+-.Eaeflnrstu".indexOf(source.charAt(position)) >= 0) {
                position++;
            }
            require(position > start);
            return EMPTY;
        }

        private String restOfString()
        {
            StringBuilder text = new StringBuilder();
            for (char c = next(); c != '"'; c = next()) {
                text.append(c == '\\' ? restOfEscape() : c);
            }
            return text.toString();
        }

        private char restOfEscape()
        {
            char kind = next();
            if (kind != 'u') {
                int index = "\"\\/bfnrt".indexOf(kind);
                require(index >= 0);
                return "\"\\/\b\f\n\r\t".charAt(index);
            }
            int code = 0;
            for (int i = 0; i < 4; i++) {
                int digit = Character.digit(next(), 16);
                require(digit >= 0);
                code = code * 16 + digit;
            }
            return (char) code;
        }

        private char next()
        {
            require(position < source.length());
            return source.charAt(position++);
        }

        private boolean take(char wanted)
        {
            skipSpace();
            boolean found = position < source.length() && source.charAt(position) == wanted;
            if (found) {
                position++;
            }
            return found;
        }

        void skipSpace()
        {
            while (position < source.length() && source.charAt(position) <= ' ') {
                position++;
            }
        }

        void require(boolean condition)
        {
            if (!condition) {
                throw new IllegalArgumentException("Malformed JSON at character " + position);
            }
        }
    }
}

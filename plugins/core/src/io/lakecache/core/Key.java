package io.lakecache.core;

import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;

import java.math.BigInteger;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.time.Instant;
import java.time.format.DateTimeFormatter;

import static java.lang.String.format;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.time.ZoneOffset.UTC;

/**
 * A client key, and the header lines that prove it.
 */
final class Key
{
    static final Key NONE = new Key("", "");

    private static final DateTimeFormatter STAMP = DateTimeFormatter.ofPattern("yyyyMMdd'T'HHmmss'Z'").withZone(UTC);
    private static final String SIGNED_HEADERS = "host;x-amz-content-sha256;x-amz-date";
    private static final String PAYLOAD = "UNSIGNED-PAYLOAD";

    private final String id;
    private final String secret;

    Key(String id, String secret)
    {
        this.id = id;
        this.secret = secret;
    }

    /**
     * Returns the lines for a JSON call.
     */
    String bearer()
    {
        return id.isEmpty() ? "" : "Authorization: Bearer " + id + ":" + secret + "\r\n";
    }

    /**
     * Returns the lines that sign a GET with AWS signature version 4. They leave out the range, and so serve every
     * read of the file for the next 15 minutes.
     */
    String sign(String host, String encodedPath, Instant now)
    {
        if (id.isEmpty()) {
            return "";
        }
        String stamp = STAMP.format(now);
        String scope = stamp.substring(0, 8) + "/us-east-1/s3/aws4_request";
        String request = String.join(
                "\n", "GET", encodedPath, "", "host:" + host, "x-amz-content-sha256:" + PAYLOAD, "x-amz-date:" + stamp, "", SIGNED_HEADERS, PAYLOAD);
        try {
            byte[] key = ("AWS4" + secret).getBytes(UTF_8);
            for (String part : scope.split("/")) {
                key = hmac(key, part);
            }
            String requestHash = hex(MessageDigest.getInstance("SHA-256").digest(request.getBytes(UTF_8)));
            String signature = hex(hmac(key, String.join("\n", "AWS4-HMAC-SHA256", stamp, scope, requestHash)));
            return "X-Amz-Date: " + stamp + "\r\nX-Amz-Content-Sha256: " + PAYLOAD + "\r\nAuthorization: AWS4-HMAC-SHA256 Credential=" +
                    id + "/" + scope + ", SignedHeaders=" + SIGNED_HEADERS + ", Signature=" + signature + "\r\n";
        }
        catch (GeneralSecurityException e) {
            throw new IllegalStateException("Every JDK has SHA-256", e);
        }
    }

    private static byte[] hmac(byte[] key, String text)
            throws GeneralSecurityException
    {
        Mac mac = Mac.getInstance("HmacSHA256");
        mac.init(new SecretKeySpec(key, "HmacSHA256"));
        return mac.doFinal(text.getBytes(UTF_8));
    }

    private static String hex(byte[] digest)
    {
        return format("%064x", new BigInteger(1, digest));
    }
}

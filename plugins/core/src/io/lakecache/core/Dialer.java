package io.lakecache.core;

import javax.net.ssl.KeyManager;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.SSLSocketFactory;
import javax.net.ssl.TrustManager;
import javax.net.ssl.TrustManagerFactory;

import java.io.IOException;
import java.io.InputStream;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.Socket;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.util.Optional;

import static io.lakecache.core.Settings.TLS_CA;
import static io.lakecache.core.Settings.TLS_KEYSTORE;
import static io.lakecache.core.Settings.TLS_KEYSTORE_PASSWORD;
import static io.lakecache.core.Settings.TLS_SERVER_NAME;
import static java.lang.Math.min;

/**
 * Opens connections, with TLS for an {@code https} URL.
 */
final class Dialer
{
    // Leaves time for one lost SYN.
    private static final int CONNECT_TIMEOUT_MILLIS = 1_500;

    private final int timeoutMillis;
    private final Optional<String> serverName;
    private final Optional<SSLSocketFactory> tls;

    Dialer(Settings settings)
    {
        timeoutMillis = settings.timeoutMillis();
        serverName = settings.get(TLS_SERVER_NAME);
        boolean secure = isSecure(settings.node()) || settings.router().filter(Dialer::isSecure).isPresent();
        if (!secure && (serverName.isPresent() || settings.get(TLS_CA).isPresent() || settings.get(TLS_KEYSTORE).isPresent())) {
            throw new IllegalArgumentException("The lakecache.tls settings need https:// URLs");
        }
        tls = secure ? Optional.of(loadTls(settings)) : Optional.empty();
    }

    Connection dial(URI url)
            throws IOException
    {
        int port = url.getPort() >= 0 ? url.getPort() : isSecure(url) ? 443 : 80;
        Socket socket = new Socket(Proxy.NO_PROXY);
        try {
            socket.setTcpNoDelay(true);
            socket.setSoTimeout(timeoutMillis);
            socket.connect(new InetSocketAddress(url.getHost(), port), min(timeoutMillis, CONNECT_TIMEOUT_MILLIS));
            return new Connection(socket, isSecure(url) ? handshake(socket, serverName.orElse(url.getHost()), port) : socket);
        }
        catch (IOException | RuntimeException e) {
            socket.close();
            throw e;
        }
    }

    private Socket handshake(Socket socket, String name, int port)
            throws IOException
    {
        SSLSocket secure = (SSLSocket) tls.get().createSocket(socket, name, port, true);
        SSLParameters parameters = secure.getSSLParameters();
        parameters.setEndpointIdentificationAlgorithm("HTTPS");
        secure.setSSLParameters(parameters);
        secure.startHandshake();
        return secure;
    }

    private static boolean isSecure(URI url)
    {
        return url.getScheme().equals("https");
    }

    private static SSLSocketFactory loadTls(Settings settings)
    {
        // A null takes the JVM's default.
        TrustManager[] trust = settings.get(TLS_CA).map(Dialer::loadAuthorities).orElse(null);
        KeyManager[] identity = settings.get(TLS_KEYSTORE)
                .map(file -> loadIdentity(file, settings.get(TLS_KEYSTORE_PASSWORD).orElse("").toCharArray()))
                .orElse(null);
        try {
            SSLContext context = SSLContext.getInstance("TLS");
            context.init(identity, trust, null);
            return context.getSocketFactory();
        }
        catch (GeneralSecurityException e) {
            throw new IllegalStateException("Cannot set up TLS", e);
        }
    }

    private static TrustManager[] loadAuthorities(String file)
    {
        try (InputStream in = Files.newInputStream(Paths.get(file))) {
            KeyStore store = KeyStore.getInstance("JKS");
            store.load(null, null);
            for (Certificate certificate : CertificateFactory.getInstance("X.509").generateCertificates(in)) {
                store.setCertificateEntry("ca" + store.size(), certificate);
            }
            if (store.size() == 0) {
                throw new IOException("It has no certificate");
            }
            TrustManagerFactory factory = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
            factory.init(store);
            return factory.getTrustManagers();
        }
        catch (IOException | GeneralSecurityException e) {
            throw new IllegalArgumentException(TLS_CA + " must be a PEM file of certificates: " + e, e);
        }
    }

    private static KeyManager[] loadIdentity(String file, char[] password)
    {
        try (InputStream in = Files.newInputStream(Paths.get(file))) {
            KeyStore store = KeyStore.getInstance("PKCS12");
            store.load(in, password);
            KeyManagerFactory factory = KeyManagerFactory.getInstance(KeyManagerFactory.getDefaultAlgorithm());
            factory.init(store, password);
            return factory.getKeyManagers();
        }
        catch (IOException | GeneralSecurityException e) {
            throw new IllegalArgumentException(TLS_KEYSTORE + " must be a PKCS #12 file that " + TLS_KEYSTORE_PASSWORD + " opens: " + e, e);
        }
    }
}

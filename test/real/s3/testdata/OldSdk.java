import com.amazonaws.auth.AWSStaticCredentialsProvider;
import com.amazonaws.auth.BasicAWSCredentials;
import com.amazonaws.client.builder.AwsClientBuilder.EndpointConfiguration;
import com.amazonaws.services.s3.AmazonS3ClientBuilder;
import com.amazonaws.services.s3.transfer.TransferManagerBuilder;
import io.trino.hdfs.s3.TrinoS3FileSystem;
import java.io.File;
import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;

/**
 * Takes ENDPOINT ID SECRET FOLDER_URI BUCKET/KEY... Prints whether Trino's legacy file system sees a
 * folder, and then the size of each object as the AWS SDK v1 and its TransferManager read it.
 */
public class OldSdk {
    public static void main(String[] args) throws Exception {
        var settings = new Configuration(false);
        settings.set("trino.s3.endpoint", args[0]);
        settings.set("trino.s3.access-key", args[1]);
        settings.set("trino.s3.secret-key", args[2]);
        settings.set("trino.s3.path-style-access", "true");
        try (var trino = new TrinoS3FileSystem()) {
            trino.initialize(URI.create(args[3]), settings);
            System.out.println(trino.getFileStatus(new Path(args[3])).isDirectory() ? "folder" : "file");
        }

        var s3 = AmazonS3ClientBuilder.standard()
                .withEndpointConfiguration(new EndpointConfiguration(args[0], "us-east-1"))
                .withCredentials(new AWSStaticCredentialsProvider(new BasicAWSCredentials(args[1], args[2])))
                .withPathStyleAccessEnabled(true)
                .build();
        var transfers = TransferManagerBuilder.standard().withS3Client(s3).build();
        try {
            for (int i = 4; i < args.length; i++) {
                var name = args[i].split("/", 2);
                var file = new File(System.getenv("HOME"), "download" + i);
                transfers.download(name[0], name[1], file).waitForCompletion();
                System.out.println(s3.getObject(name[0], name[1]).getObjectContent().readAllBytes().length + " " + file.length());
            }
        } finally {
            transfers.shutdownNow();
        }
    }
}

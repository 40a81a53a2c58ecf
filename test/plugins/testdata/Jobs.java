import java.io.IOException;
import java.security.PrivilegedExceptionAction;
import java.util.EnumSet;
import java.util.concurrent.Callable;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.CreateFlag;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileContext;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.FsShell;
import org.apache.hadoop.fs.Options;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.Trash;
import org.apache.hadoop.fs.permission.AclEntry;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.security.UserGroupInformation;

/**
 * Does what jobs do to HDFS, with the settings on the class path, and prints a line for each outcome. The arguments are
 * the URI of an empty folder, and how many files to have open at once.
 */
public class Jobs {
    final Configuration conf = new Configuration();
    final Path root;
    final FileSystem fs;
    /** Stands for another program, which knows nothing of the cache. */
    final DistributedFileSystem direct = new DistributedFileSystem(), superuser = new DistributedFileSystem();

    Jobs(String uri) throws Exception {
        root = new Path(uri);
        fs = root.getFileSystem(conf);
        direct.initialize(root.toUri(), conf);
        UserGroupInformation.createRemoteUser(System.getProperty("user.name")).doAs((PrivilegedExceptionAction<Void>) () -> {
            superuser.initialize(root.toUri(), conf);
            return null;
        });
    }

    public static void main(String[] args) throws Exception {
        Jobs jobs = new Jobs(args[0]);
        say("trash", jobs::trash);
        say("trash again", jobs::trash);
        say("trash by the shell", jobs::shellTrash);
        say("commit", () -> jobs.commit("0.json"));
        say("same commit again", () -> jobs.commit("0.json"));
        say("next commit", () -> jobs.commit("1.json"));
        say("checkpoint", () -> jobs.checkpoint("first"));
        say("checkpoint replaced", () -> jobs.checkpoint("second"));
        say("open file", jobs::openFile);
        say("two exclusive creates", jobs::exclusiveCreates);
        say("default ACL", jobs::defaultAcl);
        say("many open files", () -> jobs.manyOpenFiles(Integer.parseInt(args[1])));
        System.exit(0);
    }

    static void say(String name, Callable<Object> job) {
        try {
            System.out.println(name + ": " + job.call());
        } catch (Exception e) {
            System.out.println(name + ": " + e.getClass().getSimpleName());
            System.err.printf("%s: %.300s%n", name, e);
        }
    }

    Path write(String name) throws IOException {
        Path file = new Path(root, name);
        try (FSDataOutputStream out = fs.create(file)) {
            out.writeBytes(name);
        }
        return file;
    }

    String read(Path file) throws IOException {
        try (FSDataInputStream in = fs.open(file)) {
            return new String(in.readAllBytes());
        }
    }

    /** Counts what is in anyone's trash under a name. */
    int trashed(String name) throws IOException {
        return superuser.globStatus(new Path("/user/*/.Trash/Current" + root.toUri().getPath() + "/" + name + "*")).length;
    }

    Object trash() throws IOException {
        Path table = write("dropped/part").getParent();
        return Trash.moveToAppropriateTrash(fs, table, conf) + " " + fs.exists(table) + " " + trashed("dropped");
    }

    Object shellTrash() throws Exception {
        Path file = write("removed");
        return new FsShell(conf).run(new String[] {"-rm", file.toString()}) + " " + fs.exists(file) + " " + trashed("removed");
    }

    /** Makes the calls of Delta's log store for HDFS, at a path that a listing gave. */
    Path publish(String name, String text, Options.Rename rename) throws IOException {
        fs.mkdirs(new Path(root, "table/_delta_log"));
        Path log = fs.listStatus(new Path(root, "table"))[0].getPath();
        Path file = new Path(log, name), staged = new Path(log, "." + name + "." + System.nanoTime() + ".tmp");
        FileContext context = FileContext.getFileContext(file.toUri(), conf);
        try (FSDataOutputStream out = context.create(staged, EnumSet.of(CreateFlag.CREATE),
                Options.CreateOpts.checksumParam(Options.ChecksumOpt.createDisabled()))) {
            out.writeBytes(text);
        }
        try {
            context.rename(staged, file, rename);
        } finally {
            context.delete(staged, false);
        }
        return new Path(root, "table/_delta_log/" + name);
    }

    Object commit(String name) throws IOException {
        Path file = publish(name, name, Options.Rename.NONE);
        StringBuilder seen = new StringBuilder(read(file));
        for (FileStatus status : fs.listStatus(file.getParent())) {
            seen.append(' ').append(status.getPath().getName());
        }
        return seen;
    }

    Object checkpoint(String text) throws IOException {
        return read(publish("_last_checkpoint", text, Options.Rename.OVERWRITE));
    }

    Object openFile() throws IOException {
        Path file = new Path(root, "open");
        try (FSDataOutputStream out = direct.create(file)) {
            out.write(new byte[1000]);
            out.hsync();
            out.write(new byte[4000]);
            out.hsync();
            return read(file).length();
        }
    }

    Object exclusiveCreates() throws Exception {
        Path file = new Path(root, "lock");
        String second = "won";
        try (FSDataOutputStream first = fs.create(file, false)) {
            first.writeBytes("first");
            for (int i = 0; i < 6000 && !direct.exists(file); i++) { // WebHDFS's create returns before the server has it
                Thread.sleep(10);
            }
            try {
                fs.create(file, false);
            } catch (IOException e) {
                second = "refused";
            }
        }
        return second + " " + read(file);
    }

    Object defaultAcl() throws IOException {
        Path shared = new Path(root, "shared"), folder = new Path(shared, "a/b");
        direct.mkdirs(shared);
        direct.modifyAclEntries(shared, AclEntry.parseAclSpec("default:user::rwx,default:group::rwx,default:group:team:rwx,default:other::r-x", true));
        fs.mkdirs(folder);
        StringBuilder modes = new StringBuilder();
        for (Path made : new Path[] {folder, folder.getParent(), write("shared/c/file")}) {
            modes.append(direct.getFileStatus(made).getPermission()).append(' ');
        }
        return modes;
    }

    Object manyOpenFiles(int count) throws IOException {
        FSDataOutputStream[] streams = new FSDataOutputStream[count];
        for (int i = 0; i < streams.length; i++) {
            streams[i] = fs.create(new Path(root, "many/" + i));
        }
        for (int i = streams.length - 1; i >= 0; i--) {
            streams[i].close();
        }
        return fs.listStatus(new Path(root, "many")).length == count;
    }
}

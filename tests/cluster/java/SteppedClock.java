import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.apache.hadoop.hbase.util.EnvironmentEdgeManager;

/** Runs the main class that its first argument names, with HBase's clock moved by an offset. */
public class SteppedClock {
  /** The target of this link is the offset in milliseconds. One system call reads it whole. */
  private static final Path OFFSET = Path.of("clock-offset");

  public static void main(String[] args) throws Exception {
    EnvironmentEdgeManager.injectEdge(() -> System.currentTimeMillis() + offset());
    Object rest = Arrays.copyOfRange(args, 1, args.length);
    Class.forName(args[0]).getMethod("main", String[].class).invoke(null, rest);
  }

  private static long offset() {
    try {
      return Long.parseLong(Files.readSymbolicLink(OFFSET).toString());
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}

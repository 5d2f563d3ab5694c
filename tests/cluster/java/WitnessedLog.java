import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.hbase.regionserver.wal.ProtobufLogWriter;
import org.apache.hadoop.hbase.wal.WAL;

/** Writes HBase's log as usual, and notes in a file how each table's entries were synced. */
public class WitnessedLog extends ProtobufLogWriter {
  private final List<String> unsyncedTables = new ArrayList<>();

  @Override
  public synchronized void append(WAL.Entry entry) throws IOException {
    super.append(entry);
    if (!entry.getEdit().isMetaEdit()) {
      unsyncedTables.add(entry.getKey().getTableName().getNameAsString());
    }
  }

  @Override
  public synchronized void sync(boolean toDisk) throws IOException {
    super.sync(toDisk);
    String kind = toDisk ? "hsync" : "hflush";
    for (String table : unsyncedTables) {
      Files.writeString(Path.of("syncs-" + table), kind + "\n", StandardOpenOption.CREATE, StandardOpenOption.APPEND);
    }
    unsyncedTables.clear();
  }
}

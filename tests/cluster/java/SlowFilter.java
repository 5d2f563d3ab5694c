import java.nio.charset.StandardCharsets;
import org.apache.hadoop.hbase.filter.Filter;
import org.apache.hadoop.hbase.filter.FilterBase;
import org.apache.hadoop.hbase.util.Threads;

/** Passes every cell, after holding its call's handler for the milliseconds that it is given. */
public class SlowFilter extends FilterBase {
  public static Filter parseFrom(byte[] millis) {
    Threads.sleep(Long.parseLong(new String(millis, StandardCharsets.US_ASCII)));
    return new SlowFilter();
  }
}

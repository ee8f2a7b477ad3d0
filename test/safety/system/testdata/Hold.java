import java.nio.ByteBuffer;
import java.util.Collections;
import java.util.List;
import java.util.stream.IntStream;

/** Keeps 40 MiB from several threads, starts a child, and waits for the end of its input. */
public class Hold {
    public static void main(String[] arguments) throws Exception {
        List<ByteBuffer> kept = Collections.synchronizedList(new java.util.ArrayList<>());
        IntStream.range(0, 40).parallel().forEach(i -> kept.add(ByteBuffer.allocateDirect(1 << 20)));
        new ProcessBuilder("echo", "from a child").inheritIO().start().waitFor();
        System.out.println("ready");
        System.in.readAllBytes();
        System.out.println("finished " + kept.size());
        System.exit(7);
    }
}

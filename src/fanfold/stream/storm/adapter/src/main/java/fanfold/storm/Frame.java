package fanfold.storm;

import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

/** What passes between a task and its Python child. frames.py has the format. */
record Frame(char kind, long id, List<Part> parts) {
    static final char MESSAGE = 'M', EMIT = 'E', ACK = 'A', FAIL = 'F';
    static final char STATUS = 'S', ERROR = 'X', DRAIN = 'D', STOP = 'Q';

    /** A payload, and the task that it is for, by the places of its component and of itself. */
    record Part(int component, int task, byte[] payload) {}

    static Frame of(char kind, long id) {
        return new Frame(kind, id, List.of());
    }

    static Frame error(String text) {
        return new Frame(ERROR, 0, List.of(new Part(0, 0, text.getBytes(StandardCharsets.UTF_8))));
    }

    static Frame read(DataInputStream in) throws IOException {
        char kind = (char) in.readUnsignedByte();
        long id = in.readLong();
        List<Part> parts = new ArrayList<>();
        for (int count = in.readInt(); count > 0; count--) {
            Part part = new Part(in.readInt(), in.readInt(), new byte[in.readInt()]);
            in.readFully(part.payload());
            parts.add(part);
        }
        return new Frame(kind, id, parts);
    }

    void write(DataOutputStream out) throws IOException {
        out.writeByte(kind);
        out.writeLong(id);
        out.writeInt(parts.size());
        for (Part part : parts) {
            out.writeInt(part.component());
            out.writeInt(part.task());
            out.writeInt(part.payload().length);
            out.write(part.payload());
        }
    }

    byte[] payload() {
        return parts.get(0).payload();
    }
}

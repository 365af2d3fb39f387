import org.apache.flink.api.java.functions.KeySelector;

/** Gives a record the key that follows from its ID, as in package scenario. */
record Key(int keys) implements KeySelector<byte[], Integer> {
    private static final long STEP = 0x9e3779b97f4a7c15L;

    @Override
    public Integer getKey(byte[] record) {
        long spread = (long) Run.WORD.get(record, 0) * STEP;
        return (int) ((spread >>> 32) * keys >>> 32);
    }
}

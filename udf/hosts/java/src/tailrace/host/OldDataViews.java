package tailrace.host;

import org.apache.flink.shaded.asm9.org.objectweb.asm.ClassReader;
import org.apache.flink.shaded.asm9.org.objectweb.asm.ClassVisitor;
import org.apache.flink.shaded.asm9.org.objectweb.asm.ClassWriter;
import org.apache.flink.shaded.asm9.org.objectweb.asm.MethodVisitor;
import org.apache.flink.shaded.asm9.org.objectweb.asm.Opcodes;
import org.apache.flink.shaded.asm9.org.objectweb.asm.Type;

/**
 * Flink 2 removed the constructors of ListView and MapView that take type information, and jars built for Flink 1 call
 * them. No accumulator needs that information here, so such a call is made to drop it and use the plain constructor.
 */
final class OldDataViews extends ClassVisitor {
    static final String PACKAGE = "org/apache/flink/table/api/dataview/";

    private OldDataViews(ClassWriter writer) {
        super(Opcodes.ASM9, writer);
    }

    static byte[] adapt(byte[] classFile) {
        ClassWriter writer = new ClassWriter(0);
        new ClassReader(classFile).accept(new OldDataViews(writer), 0);
        return writer.toByteArray();
    }

    @Override
    public MethodVisitor visitMethod(
            int access, String name, String descriptor, String signature, String[] exceptions) {
        return new MethodVisitor(api, super.visitMethod(access, name, descriptor, signature, exceptions)) {
            @Override
            public void visitMethodInsn(int opcode, String owner, String method, String type, boolean isInterface) {
                boolean isOld = owner.startsWith(PACKAGE) && method.equals("<init>");
                for (int left = isOld ? Type.getArgumentTypes(type).length : 0; left > 0; left--) {
                    super.visitInsn(Opcodes.POP);
                }
                super.visitMethodInsn(opcode, owner, method, isOld ? "()V" : type, isInterface);
            }
        };
    }
}

; Linked into every CPU kernel and inlined there. After a change, run `make bitcode`.
;
; Taichi passes each argument as a pointer to a variable.
;
; Loads and stores: LLVM cannot vectorise a loop over Taichi's own arrays, because any store might change the
; array's base pointer. These take the address by value, and their alias tags promise that a store changes
; nothing that a later load reads. So an output may overlap an input only as the very same view.

define void @tiops_load8(i32* %result, i64* %address, i64* %index) {
  %at = call i8* @tiops_locate(i64* %address, i64* %index, i64 1)
  %pointer = bitcast i8* %at to i8*
  %word = load i8, i8* %pointer, align 1, !tbaa !3
  %wide = zext i8 %word to i32
  store i32 %wide, i32* %result
  ret void
}

define void @tiops_store8(i32* %value, i64* %address, i64* %index) {
  %at = call i8* @tiops_locate(i64* %address, i64* %index, i64 1)
  %pointer = bitcast i8* %at to i8*
  %wide = load i32, i32* %value
  %word = trunc i32 %wide to i8
  store i8 %word, i8* %pointer, align 1, !tbaa !4
  ret void
}

define void @tiops_load16(i32* %result, i64* %address, i64* %index) {
  %at = call i8* @tiops_locate(i64* %address, i64* %index, i64 2)
  %pointer = bitcast i8* %at to i16*
  %word = load i16, i16* %pointer, align 1, !tbaa !3
  %wide = zext i16 %word to i32
  store i32 %wide, i32* %result
  ret void
}

define void @tiops_store16(i32* %value, i64* %address, i64* %index) {
  %at = call i8* @tiops_locate(i64* %address, i64* %index, i64 2)
  %pointer = bitcast i8* %at to i16*
  %wide = load i32, i32* %value
  %word = trunc i32 %wide to i16
  store i16 %word, i16* %pointer, align 1, !tbaa !4
  ret void
}

define void @tiops_load32(i32* %result, i64* %address, i64* %index) {
  %at = call i8* @tiops_locate(i64* %address, i64* %index, i64 4)
  %pointer = bitcast i8* %at to i32*
  %word = load i32, i32* %pointer, align 1, !tbaa !3
  store i32 %word, i32* %result
  ret void
}

define void @tiops_store32(i32* %value, i64* %address, i64* %index) {
  %at = call i8* @tiops_locate(i64* %address, i64* %index, i64 4)
  %pointer = bitcast i8* %at to i32*
  %word = load i32, i32* %value
  store i32 %word, i32* %pointer, align 1, !tbaa !4
  ret void
}

define void @tiops_load64(i64* %result, i64* %address, i64* %index) {
  %at = call i8* @tiops_locate(i64* %address, i64* %index, i64 8)
  %pointer = bitcast i8* %at to i64*
  %word = load i64, i64* %pointer, align 1, !tbaa !3
  store i64 %word, i64* %result
  ret void
}

define void @tiops_store64(i64* %value, i64* %address, i64* %index) {
  %at = call i8* @tiops_locate(i64* %address, i64* %index, i64 8)
  %pointer = bitcast i8* %at to i64*
  %word = load i64, i64* %value
  store i64 %word, i64* %pointer, align 1, !tbaa !4
  ret void
}

define i8* @tiops_locate(i64* %address, i64* %index, i64 %size) {
  %a = load i64, i64* %address
  %i = load i64, i64* %index
  %base = inttoptr i64 %a to i8*
  %offset = mul nsw i64 %i, %size
  %at = getelementptr inbounds i8, i8* %base, i64 %offset
  ret i8* %at
}

; Asks for a cache line ahead of its use. The address need not be valid.

declare void @llvm.prefetch.p0i8(i8*, i32, i32, i32)

define void @tiops_prefetch(i64* %address) {
  %a = load i64, i64* %address
  %pointer = inttoptr i64 %a to i8*
  call void @llvm.prefetch.p0i8(i8* %pointer, i32 0, i32 3, i32 1)
  ret void
}

; Fused multiply-add: Taichi has none, and fuses nothing without fast math.

declare float @llvm.fma.f32(float, float, float)

define void @tiops_fma32(float* %a, float* %b, float* %c) {
  %x = load float, float* %a
  %y = load float, float* %b
  %z = load float, float* %c
  %result = call float @llvm.fma.f32(float %x, float %y, float %z)
  store float %result, float* %a
  ret void
}

declare double @llvm.fma.f64(double, double, double)

define void @tiops_fma64(double* %a, double* %b, double* %c) {
  %x = load double, double* %a
  %y = load double, double* %b
  %z = load double, double* %c
  %result = call double @llvm.fma.f64(double %x, double %y, double %z)
  store double %result, double* %a
  ret void
}

; Taichi's own call into C compiles the function's address in, which would go stale in the disk cache.

define void @tiops_call(i64* %function, i64* %pointer) {
  %f = load i64, i64* %function
  %p = load i64, i64* %pointer
  %callee = inttoptr i64 %f to i32 (i8*)*
  %argument = inttoptr i64 %p to i8*
  %status = call i32 %callee(i8* %argument)
  ret void
}

; The test at the end of a loop. Inlined, its branch becomes the loop's own, and so carries a vector width to LLVM.
; Left alone, LLVM puts one 256-bit vector in flight, and a polynomial then waits on each step's latency.
; The empty side effect keeps the branch from being turned into a select, which would drop the width.

declare void @llvm.sideeffect()

define void @tiops_again16(i32* %again, i32* %counter, i32* %count) {
  %j = load i32, i32* %counter
  %n = load i32, i32* %count
  %more = icmp slt i32 %j, %n
  br i1 %more, label %done, label %leave, !llvm.loop !5
leave:
  call void @llvm.sideeffect()
  store i32 0, i32* %again
  br label %done
done:
  ret void
}

define void @tiops_again32(i32* %again, i32* %counter, i32* %count) {
  %j = load i32, i32* %counter
  %n = load i32, i32* %count
  %more = icmp slt i32 %j, %n
  br i1 %more, label %done, label %leave, !llvm.loop !6
leave:
  call void @llvm.sideeffect()
  store i32 0, i32* %again
  br label %done
done:
  ret void
}

define void @tiops_again64(i32* %again, i32* %counter, i32* %count) {
  %j = load i32, i32* %counter
  %n = load i32, i32* %count
  %more = icmp slt i32 %j, %n
  br i1 %more, label %done, label %leave, !llvm.loop !7
leave:
  call void @llvm.sideeffect()
  store i32 0, i32* %again
  br label %done
done:
  ret void
}

; One kernel for small and large arrays. Taichi decides when it compiles whether a loop wakes the threads, which
; takes longer than a small array's work. It calls its dispatcher by name, so this one takes its place, in our
; kernels alone. Task 0 runs at once on the calling thread, and only if it says that it shares the work do all tasks
; go to Taichi's threads, through the dispatcher of its mesh loops. Launches hold a lock, so one flag is enough.

@shared = internal global i64 0

define void @tiops_share(i64* %shared) {
  %flag = load i64, i64* %shared
  store atomic i64 %flag, i64* @shared monotonic, align 8
  ret void
}

%struct.RuntimeContext = type opaque

declare void @cpu_parallel_mesh_for(
    %struct.RuntimeContext*, i32, i32, i32, i8*, void (%struct.RuntimeContext*, i8*, i32)*, i8*, i64)

define internal void @cpu_parallel_range_for(
    %struct.RuntimeContext* %context, i32 %threads, i32 %begin, i32 %end, i32 %step, i32 %block,
    void (%struct.RuntimeContext*, i8*)* %prologue, void (%struct.RuntimeContext*, i8*, i32)* %task,
    void (%struct.RuntimeContext*, i8*)* %epilogue, i64 %storage) {
  call void %task(%struct.RuntimeContext* %context, i8* null, i32 0) noinline
  %flag = load atomic i64, i64* @shared monotonic, align 8
  %alone = icmp eq i64 %flag, 0
  br i1 %alone, label %done, label %share
share:
  call void @cpu_parallel_mesh_for(
      %struct.RuntimeContext* %context, i32 %threads, i32 %end, i32 1, i8* null,
      void (%struct.RuntimeContext*, i8*, i32)* %task, i8* null, i64 %storage)
  br label %done
done:
  ret void
}

; The linker drops an internal function that nothing refers to.
define i8* @tiops_dispatcher() {
  ret i8* bitcast (
      void (%struct.RuntimeContext*, i32, i32, i32, i32, i32, void (%struct.RuntimeContext*, i8*)*,
            void (%struct.RuntimeContext*, i8*, i32)*, void (%struct.RuntimeContext*, i8*)*, i64)*
      @cpu_parallel_range_for to i8*)
}

!0 = !{!"tiops"}
!1 = !{!"input", !0, i64 0}
!2 = !{!"output", !0, i64 0}
!3 = !{!1, !1, i64 0}
!4 = !{!2, !2, i64 0}
!5 = distinct !{!5, !{!"llvm.loop.vectorize.width", i32 16}, !8}
!6 = distinct !{!6, !{!"llvm.loop.vectorize.width", i32 32}, !8}
!7 = distinct !{!7, !{!"llvm.loop.vectorize.width", i32 64}, !8}
!8 = !{!"llvm.loop.interleave.count", i32 1}

//! A task's context with one part changed, for the operators below a node.

use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::runtime_env::RuntimeEnv;

pub fn with_extension<T: Send + Sync + 'static>(
    context: &TaskContext,
    extension: T,
) -> Arc<TaskContext> {
    let config = context.session_config().clone().with_extension(Arc::new(extension));
    Arc::new(copy(context).with_session_config(config))
}

pub fn with_pool(context: &TaskContext, memory_pool: Arc<dyn MemoryPool>) -> Arc<TaskContext> {
    let runtime = RuntimeEnv { memory_pool, ..Arc::unwrap_or_clone(context.runtime_env()) };
    Arc::new(copy(context).with_runtime(Arc::new(runtime)))
}

fn copy(context: &TaskContext) -> TaskContext {
    TaskContext::new(
        context.task_id(),
        context.session_id(),
        context.session_config().clone(),
        context.scalar_functions().clone(),
        context.higher_order_functions().clone(),
        context.aggregate_functions().clone(),
        context.window_functions().clone(),
        context.runtime_env(),
    )
}
